//! Where each of a jail's paths really is.

use std::path::{Path, PathBuf};

use crate::{Access, Mount};

/// The jail's own directory. No user has a file there, so its name can be replaced wherever it is written.
const KIT: &str = "/run/wave/";

#[derive(Clone, Debug)]
pub(super) struct Spot {
    pub(super) mount: Mount,
    /// Where one comes to by following its target through the mounts above it.
    pub(super) place: PathBuf,
    /// The mount that it lies in.
    pub(super) within: Option<usize>,
}

impl Spot {
    pub(super) fn real(&self) -> &Path {
        match &self.mount {
            Mount::Bind { source, .. } if !self.is_cover() => source,
            _ => &self.place,
        }
    }

    pub(super) fn is_cover(&self) -> bool {
        matches!(&self.mount, Mount::Bind { source, target, access: Access::Device }
            if source == Path::new("/dev/null") && !target.starts_with("/dev") && !target.starts_with(KIT))
    }

    pub(super) fn is_in_kit(&self) -> bool {
        self.mount.target().starts_with(KIT)
    }
}

/// With no mounts in it, every path is its own.
#[derive(Clone, Debug, Default)]
pub struct Places {
    pub(crate) stage: PathBuf,
    /// From the root down.
    pub(super) spots: Vec<Spot>,
    renumbered: Option<(u16, u16)>,
}

impl Places {
    pub(super) fn new(stage: PathBuf, mounts: &[Mount], renumbered: Option<(u16, u16)>) -> Self {
        let mut ordered: Vec<_> = mounts.iter().rev().collect();
        ordered.sort_by_key(|mount| (mount.target().components().count(), mount.target()));
        ordered.dedup_by_key(|mount| mount.target().to_path_buf());
        let mut places = Self { stage, spots: Vec::new(), renumbered };
        for mount in ordered {
            let target = mount.target();
            let place = places.real(target).unwrap_or_else(|| moved(target, "/".as_ref(), &places.stage));
            places.spots.push(Spot { mount: mount.clone(), place, within: places.nearest(target) });
        }
        places
    }

    fn nearest(&self, path: &Path) -> Option<usize> {
        let holds =
            |spot: &Spot| !matches!(spot.mount, Mount::Link { .. }) && path.starts_with(spot.mount.target());
        self.spots.iter().rposition(holds)
    }

    /// Nothing if the jail has no mount there.
    pub(super) fn real(&self, path: &Path) -> Option<PathBuf> {
        match self.nearest(path).map(|index| &self.spots[index]) {
            Some(spot) => Some(moved(path, spot.mount.target(), spot.real())),
            None => path.starts_with(KIT).then(|| moved(path, KIT.as_ref(), &self.stage.join("kit"))),
        }
    }

    /// The real top of the mount that holds a path.
    pub(super) fn top_of(&self, path: &Path) -> Option<&Path> {
        Some(self.spots[self.nearest(path)?].real())
    }

    /// The jail's name for a path that its process has given.
    pub fn named(&self, real: &Path) -> PathBuf {
        let around = self.spots.iter().filter(|spot| real.starts_with(spot.real()));
        let nearest = around.max_by_key(|spot| spot.real().components().count());
        nearest.map_or_else(|| real.into(), |spot| moved(real, spot.real(), spot.mount.target()))
    }

    /// Other paths are left alone in text, where `/app` may be a project or a route.
    pub(super) fn reword(&self, text: &str) -> String {
        let mut pieces = text.split(KIT);
        let mut new = pieces.next().unwrap_or_default().to_string();
        for piece in pieces {
            let is_another = new.ends_with(char::is_alphanumeric);
            new += &if is_another { KIT.into() } else { format!("{}/kit/", self.stage.display()) };
            new += piece;
        }
        match self.renumbered {
            Some((from, to)) => new.replace(&format!("127.0.0.1:{from}"), &format!("127.0.0.1:{to}")),
            None => new,
        }
    }

    pub(super) fn rewrite(&self, content: &[u8]) -> Vec<u8> {
        str::from_utf8(content).map_or_else(|_| content.into(), |text| self.reword(text).into())
    }

    /// A variable may also be a path, or a list of them.
    pub(super) fn revalue(&self, value: &str) -> String {
        let real = |piece: &str| {
            let real =
                self.real(piece.as_ref()).filter(|_| !piece.starts_with(KIT) && !piece.starts_with("//"));
            real.map_or_else(|| piece.into(), |real| real.display().to_string())
        };
        self.reword(&value.split(':').map(real).collect::<Vec<_>>().join(":"))
    }
}

fn moved(path: &Path, from: &Path, to: &Path) -> PathBuf {
    to.components().chain(path.components().skip(from.components().count())).collect()
}

#[test]
fn paths_move_in_variables_but_only_our_own_in_text() {
    let mounts = [
        Mount::Private("/home/me".into()),
        Mount::bind("/home/me/.cargo/bin", "/home/me/.cargo/bin", Access::ReadOnly),
        Mount::bind("/covered", "/app", Access::Writable),
        Mount::bind("/pool/0/tree", "/app", Access::Writable),
    ];
    let places = Places::new("/stage".into(), &mounts, Some((27913, 5000)));
    assert_eq!(
        places.revalue("/run/wave/bin:/app/bin:/home/me/.cargo/bin:/home/me:/apple"),
        "/stage/kit/bin:/pool/0/tree/bin:/home/me/.cargo/bin:/stage/home/me:/apple"
    );
    assert_eq!(
        places.reword("GET /app/x; sh /run/wave/hook /var/run/wave/pid http://127.0.0.1:27913"),
        "GET /app/x; sh /stage/kit/hook /var/run/wave/pid http://127.0.0.1:5000"
    );
    assert_eq!(places.named("/pool/0/tree/src/a.rs".as_ref()), Path::new("/app/src/a.rs"));
}
