//! Kills the daemon while every kind of routine is at work, and then checks the five promises from outside.
//!
//! A seed fixes the order and the timing of the kills, though not how the kernel schedules the processes.

#![cfg(debug_assertions)]

#[path = "issue.rs"]
mod every_commit_point_of_an_issue;
mod promises;
mod scene;
mod workload;

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use self::scene::Scene;

/// After these the promises are checked, and a new home starts, so that first runs and fresh budgets come round again.
const KILLS_IN_A_HOME: usize = 50;
/// A point that is not passed within this gives way to a kill at a random moment.
const WAIT_FOR_POINT: Duration = Duration::from_secs(6);

fn seeded() -> Rng {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    Rng::with_seed(seed)
}

#[derive(Default)]
struct Tally {
    kills: usize,
    seen: BTreeSet<String>,
    hit: BTreeSet<String>,
    at_points: usize,
}

impl Tally {
    /// A daemon's whole life: it dies when it passes `point` for the `count`th time, or else after `time`.
    fn life(&mut self, scene: &mut Scene, point: &str, count: u32, time: Duration) {
        if scene.live_and_die(&format!("{count} {point}"), time) {
            self.hit.insert(point.to_owned());
            self.at_points += 1;
        }
        self.kills += 1;
        self.seen.extend(scene.points());
    }

    fn at_random(&mut self, scene: &mut Scene, rng: &mut Rng) {
        self.life(scene, "none", 0, Duration::from_millis(rng.u64(..2500)));
    }

    fn report(&self) {
        let Self { kills, at_points, seen, hit } = self;
        println!("{kills} kills, {at_points} of them at {} of the {} commit points seen", hit.len(), seen.len());
    }
}

fn kill_at_random(kills: usize) {
    let (mut rng, mut tally) = (seeded(), Tally::default());
    while tally.kills < kills {
        let mut scene = Scene::new(rng.fork());
        for _ in 0..KILLS_IN_A_HOME.min(kills - tally.kills) {
            let is_aimed = rng.bool();
            match rng.choice(tally.seen.iter()).cloned().filter(|_| is_aimed) {
                Some(point) => tally.life(&mut scene, &point, rng.u32(1..=2), WAIT_FOR_POINT / 2),
                None => tally.at_random(&mut scene, &mut rng),
            }
        }
        promises::check(scene);
        tally.report();
    }
}

#[test]
fn ten_kills() {
    kill_at_random(10);
}

#[test]
#[ignore = "takes half an hour"]
fn a_thousand_kills() {
    kill_at_random(1000);
}

/// The daemon names each point as it passes it, so a new transaction is covered as soon as the workload reaches it.
#[test]
#[ignore = "takes some minutes"]
fn every_commit_point() {
    let (mut rng, mut tally) = (seeded(), Tally::default());
    let mut first = Scene::new(rng.fork());
    (0..3).for_each(|_| tally.life(&mut first, "none", 0, WAIT_FOR_POINT));
    // As they first came, which is also their order in a new home.
    let mut left = first.points();
    promises::check(first);
    for patience in [1, 2, 5] {
        if left.is_empty() {
            break;
        }
        let mut scene = Scene::new(rng.fork());
        for point in left {
            tally.life(&mut scene, &point, 1, patience * WAIT_FOR_POINT);
        }
        promises::check(scene);
        left = tally.seen.difference(&tally.hit).cloned().collect();
    }
    tally.report();
    // A few need a coincidence, such as a kill at one step of another run.
    println!("not reached again: {left:#?}");
    assert!(tally.hit.len() >= 40 && left.len() * 10 <= tally.seen.len());
}
