//! Random nights in simulated time, through the real transactions, state machine, admission, queue, policy and ledger.
//! Only processes and the clock are played. A feature adds what can happen to [`Act`], and what must hold to `promises`.
//!
//! A failure prints its seed, and the shortest night that still fails. `SEED=N NIGHTS=N cargo test simulator` tries others.

mod drivers;
mod promises;
mod steering;
mod world;

use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use self::world::World;
use crate::rules::routine::tests::seeded;
use crate::system::store::in_memory;

/// `{}` is a limit, which edits change. `beat`, `loop` and `hook` share a folder, and `fan` has a fallback.
const ROUTINES: [(&str, &str); 5] = [
    ("beat", "prompt = 'p'\nevery = '2h'\nwhen = 'gate'\nbudget.tokens_per_day = {}"),
    ("loop", "prompt = 'p'\nloop = { until = 'done', max_passes = 3 }\nbudget.tokens_per_run = {}"),
    (
        "fan",
        "prompt = 'p'\naccess = 'read'\neach = { items = ['a', 'b', 'c'], parallel = 2 }\nbudget.tokens_per_run = {}",
    ),
    ("hook", "prompt = 'p'\non = [{ webhook = 'h', secret_env = 'S' }]\nbudget.tokens_per_day = {}"),
    ("script", "shell = 's'\nevery = '3h'\noverlap = 'queue'\ndescription = '{}'"),
];
const LIMITS: [u64; 3] = [150, 250, 5000];

/// How a pass ends.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Reply {
    Some,
    Done,
    Asks,
    Fails,
    RateLimit,
    /// Its call takes the subscription past its share.
    Quota,
    BadKey,
}

/// A run is picked by its place among those that fit, and a routine by its place in [`ROUTINES`].
#[derive(Debug, Clone, Copy)]
enum Act {
    /// A pass makes its call and ends, and its run goes on to the next thing that takes time.
    Work(usize, Reply),
    Minutes(i64),
    Midnight,
    Gate(bool),
    Webhook,
    Add(usize, usize),
    Start(usize),
    Stop(usize),
    Pause(usize),
    Resume(usize),
    Refresh(usize),
    Remove(usize),
    Answer(usize),
    Reject(usize),
    Continue(usize),
    /// With whether it cuts the pass short.
    Tell(usize, bool),
    Hold(usize),
    LetGo(usize),
    /// What the engine sees of an `undo`, and of an `attach`.
    Undo(usize),
    Visit(usize),
    /// `add --into`, with a limit.
    Into(usize, usize),
    /// An answer from a chat, under one of a few ids, so that some are delivered again.
    Chat(usize, u8),
    Brake,
    Release,
    Restart {
        is_crash: bool,
        is_braked_meanwhile: bool,
    },
    Prune,
}

fn any_act() -> impl Strategy<Value = Act> {
    use Reply::*;
    let (routine, run) = (|| 0..ROUTINES.len(), || 0..4usize);
    let reply = prop::sample::select(&[Some, Some, Some, Done, Asks, Asks, Fails, RateLimit, Quota, BadKey][..]);
    prop_oneof![
        16 => (run(), reply).prop_map(|(run, reply)| Act::Work(run, reply)),
        3 => (1..200i64).prop_map(Act::Minutes),
        1 => Just(Act::Midnight),
        1 => any::<bool>().prop_map(Act::Gate),
        1 => Just(Act::Webhook),
        2 => (routine(), 0..LIMITS.len()).prop_map(|(routine, limit)| Act::Add(routine, limit)),
        1 => routine().prop_map(Act::Start),
        1 => run().prop_map(Act::Stop),
        2 => routine().prop_map(Act::Pause),
        2 => routine().prop_map(Act::Resume),
        1 => prop_oneof![routine().prop_map(Act::Refresh), routine().prop_map(Act::Remove), run().prop_map(Act::Reject)],
        2 => run().prop_map(Act::Answer),
        2 => run().prop_map(Act::Continue),
        3 => (run(), any::<bool>()).prop_map(|(run, now)| Act::Tell(run, now)),
        2 => prop_oneof![run().prop_map(Act::Hold), run().prop_map(Act::LetGo)],
        1 => prop_oneof![run().prop_map(Act::Undo), run().prop_map(Act::Visit)],
        1 => (run(), 0..LIMITS.len()).prop_map(|(run, limit)| Act::Into(run, limit)),
        1 => (run(), 0..2u8).prop_map(|(run, id)| Act::Chat(run, id)),
        2 => Just(Act::Brake),
        2 => Just(Act::Release),
        2 => (any::<bool>(), prop::bool::weighted(0.2))
            .prop_map(|(is_crash, is_braked_meanwhile)| Act::Restart { is_crash, is_braked_meanwhile }),
        1 => Just(Act::Prune),
    ]
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

fn nights(seed: u64) {
    let (seed, connection) = (setting("SEED", 20_270_104) + seed, in_memory().unwrap());
    let config = ProptestConfig { rng_seed: RngSeed::Fixed(seed), ..seeded(setting("NIGHTS", 2000) as u32 / 2) };
    let fleet = prop::collection::vec((0..ROUTINES.len(), 0..LIMITS.len()), 1..4);
    let played = TestRunner::new(config).run(
        &(1..3usize, fleet, prop::collection::vec(any_act(), 1..30)),
        |(slots, fleet, acts)| {
            // Undone when it is dropped.
            let night = connection.unchecked_transaction().unwrap();
            let mut world = World::new((&*night).into(), slots);
            for act in fleet.into_iter().map(|(routine, limit)| Act::Add(routine, limit)).chain(acts) {
                world.play(act);
                promises::check(&world);
            }
            promises::everything_can_end(&mut world);
            Ok(())
        },
    );
    played.unwrap_or_else(|failure| {
        panic!("with the seed {seed}, as (slots, routines with their limits, acts): {failure}")
    });
}

#[test]
fn a_thousand_nights_keep_every_promise() {
    nights(0);
}

#[test]
fn and_so_do_a_thousand_more() {
    nights(1);
}
