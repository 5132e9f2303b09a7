//! What a jail sees of the files: all of them read-only, with some folders emptied and some places put back.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

/// As in the kernel.
const MAX_LINKS: usize = 40;

/// A place that is not there is left out.
#[derive(Default)]
pub struct Wishes {
    /// It is emptied, and what is written in it is thrown away.
    pub home: Option<PathBuf>,
    /// Folders that are emptied, of all but the places below them that are named here.
    pub hidden: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Read-only, even inside a writable place.
    pub pinned: Vec<PathBuf>,
    /// Files and sockets that cannot be opened.
    pub masked: Vec<PathBuf>,
    /// Beside `writable`, where an earlier process of the run may have left a link.
    pub untrusted: Vec<PathBuf>,
}

/// Of two for one place, the later holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Mount {
    Home,
    Readable,
    Writable,
    Pinned,
    Hidden,
    Masked,
}

impl Mount {
    fn is_empty(self) -> bool {
        matches!(self, Self::Home | Self::Hidden)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct View {
    /// By their real paths, which puts each after those that hold it.
    mounts: BTreeMap<PathBuf, Mount>,
    /// Links in emptied folders that lead to what is put back.
    links: BTreeMap<PathBuf, PathBuf>,
    pub(super) scratch: Option<PathBuf>,
}

impl View {
    pub fn of(wishes: &Wishes) -> Self {
        let untrusted = [real(&wishes.writable), real(&wishes.untrusted)].concat();
        let (mut wanted, mut links) = (BTreeSet::new(), BTreeMap::new());
        for (paths, mount) in
            [(wishes.home.as_slice(), Mount::Home), (&wishes.hidden, Mount::Hidden), (&wishes.masked, Mount::Masked)]
        {
            wanted.extend(real(paths).into_iter().filter(|path| path.parent().is_some()).map(|path| (path, mount)));
        }
        for (paths, mount) in
            [(&wishes.readable, Mount::Readable), (&wishes.writable, Mount::Writable), (&wishes.pinned, Mount::Pinned)]
        {
            for (path, on_the_way) in paths.iter().filter_map(|path| trace(path, &untrusted)) {
                wanted.insert((path, mount));
                links.extend(on_the_way);
            }
        }
        let mut view = Self { mounts: BTreeMap::new(), links: BTreeMap::new(), scratch: None };
        for (path, mount) in wanted {
            let is_needed = match mount {
                Mount::Readable => view.hides(&path),
                Mount::Masked => !view.hides(&path),
                _ => true,
            };
            if is_needed {
                view.mounts.insert(path, mount);
            }
        }
        view.links = links.into_iter().filter(|(link, _)| view.hides(link)).collect();
        view.scratch = real(wishes.home.as_slice()).pop().filter(|home| view.hides(home));
        view
    }

    fn hides(&self, path: &Path) -> bool {
        path.ancestors().find_map(|it| self.mounts.get(it)).is_some_and(|mount| mount.is_empty())
    }

    pub(super) fn writable(&self) -> Vec<PathBuf> {
        self.mounts.iter().filter(|(_, mount)| **mount == Mount::Writable).map(|(path, _)| path.clone()).collect()
    }

    /// For bubblewrap.
    pub(super) fn options(&self) -> Vec<OsString> {
        let mounts = self.mounts.iter().flat_map(|(path, mount)| match mount {
            Mount::Home | Mount::Hidden => vec!["--tmpfs".into(), path.into()],
            Mount::Readable | Mount::Pinned => vec!["--ro-bind".into(), path.into(), path.into()],
            Mount::Writable => vec!["--bind".into(), path.into(), path.into()],
            Mount::Masked => vec!["--ro-bind".into(), "/dev/null".into(), path.into()],
        });
        mounts.chain(self.links.iter().flat_map(|(link, to)| ["--symlink".into(), to.into(), link.into()])).collect()
    }
}

fn real(paths: &[PathBuf]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
}

/// Whether a link inside one of the `folders` takes `path` out of them all.
pub fn leads_out(path: &Path, folders: &[PathBuf]) -> bool {
    let folders = real(folders);
    let is_outside = path.canonicalize().is_ok_and(|end| !folders.iter().any(|folder| end.starts_with(folder)));
    is_outside && trace(path, &folders).is_none()
}

/// The real path, and the links that lead there. A link inside an `untrusted` folder could have been aimed at anything,
/// so it is not followed.
fn trace(path: &Path, untrusted: &[PathBuf]) -> Option<(PathBuf, Vec<(PathBuf, PathBuf)>)> {
    let (mut real, mut rest, mut links) = (PathBuf::new(), path.is_absolute().then(|| path.to_owned())?, Vec::new());
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { return Some((real, links)) };
        let mut after = parts.as_path().to_owned();
        match part {
            Component::ParentDir => _ = real.pop(),
            Component::CurDir => {}
            _ if real.join(part).symlink_metadata().ok()?.is_symlink() => {
                if links.len() == MAX_LINKS || untrusted.iter().any(|folder| real.starts_with(folder)) {
                    return None;
                }
                let target = fs::read_link(real.join(part)).ok()?;
                after = target.join(after);
                links.push((real.join(part), target));
            }
            _ => real.push(part),
        }
        rest = after;
    }
}

/// The Unix sockets that have a path, as far as the kernel tells.
pub fn bound_sockets() -> Vec<PathBuf> {
    let table = fs::read("/proc/net/unix").unwrap_or_default();
    let table = String::from_utf8_lossy(&table);
    let paths: BTreeSet<_> =
        table.lines().filter_map(|line| Some(PathBuf::from(&line[line.find(" /")? + 1..]))).collect();
    paths.into_iter().filter(|path| path.metadata().is_ok_and(|it| it.file_type().is_socket())).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn places_are_put_back_with_their_links_unless_the_run_could_have_made_those() {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        let at = |names: &[&str]| names.iter().map(|name| home.join(name)).collect::<Vec<_>>();
        at(&["keys", "store/tools", "state/work/cache"]).iter().for_each(|dir| fs::create_dir_all(dir).unwrap());
        at(&["state/env", "state/work/env"]).iter().for_each(|file| fs::write(file, "").unwrap());
        symlink("store/../store/tools", home.join("tools")).unwrap();
        symlink(home.join("keys"), home.join("state/work/planted")).unwrap();
        symlink("circle", home.join("circle")).unwrap();
        let view = View::of(&Wishes {
            home: Some(home.clone()),
            hidden: at(&["state"]),
            readable: at(&["tools", "state", "state/work/cache", "state/work/planted", "circle", "missing"]),
            writable: at(&["state/work"]),
            masked: at(&["state/env", "state/work/env"]),
            ..Wishes::default()
        });
        assert_eq!(
            view.options().join(" ".as_ref()).to_string_lossy().replace(home.to_str().unwrap(), "~"),
            "--tmpfs ~ --tmpfs ~/state --bind ~/state/work ~/state/work --ro-bind /dev/null ~/state/work/env \
             --ro-bind ~/store/tools ~/store/tools --symlink store/../store/tools ~/tools"
        );
    }

    #[test]
    fn a_socket_is_found_by_its_path() {
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().join("a b");
        let _listener = std::os::unix::net::UnixListener::bind(&path).unwrap();
        assert!(bound_sockets().contains(&path));
    }
}
