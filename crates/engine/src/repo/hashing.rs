//! What git would record for the files in a workspace.

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};

use super::git::{Git, fields};
use super::plumbing::{Filter, Plumbing, has_attributes};
use super::tree::{Edits, Entry, LINK, quoted};
use crate::scratch::Scratch;
use crate::text::pattern;

/// Git stores a larger file, since it need not hold all of it in memory.
const MAX_PLAIN_BYTES: u64 = 4 << 20;

/// The user's rules from outside the working tree. They apply to what is stored, and never to a checkout.
#[derive(Clone)]
pub(super) struct LineEndings {
    pub(super) users_git: Git,
    pub(super) attributes: Vec<u8>,
}

impl LineEndings {
    fn apply_to(&self, git: &Git, scratch: &Path) -> Result<Git> {
        let (file, two_way) =
            (scratch.join("attributes"), pattern(r"[ \t](ident\b|working-tree-encoding=\S*)"));
        fs_err::write(&file, &*two_way.replace_all(&String::from_utf8_lossy(&self.attributes), ""))?;
        let question = ["config", "--type=bool-or-str", "--default=false", "core.autocrlf"];
        let git = git.configured("core.autocrlf", self.users_git.run(question).text()?);
        Ok(git.configured("core.attributesFile", file))
    }
}

impl Plumbing {
    /// The entry for each file or link, in a commit on top of `base`. The content is kept only if `store` is set.
    pub(crate) fn hash(&self, base: &str, root: &Path, paths: &[&Path], store: bool) -> Result<Edits> {
        let git = self.git.in_tree(root);
        let hash_object = |source| git.run(["hash-object", source].into_iter().chain(store.then_some("-w")));
        let (mut edits, mut for_git, mut with_crlf) = (Edits::new(), Vec::new(), Vec::new());
        let mut record =
            |path: &Path, mode: &str, id| edits.insert(path.into(), Some(Entry { mode: mode.into(), id }));
        let filtered = self.filtered(root, paths.iter().copied().filter(|_| self.lfs.is_some()))?;
        self.objects.batch(|batch| {
            for &path in paths {
                let file = root.join(path);
                let found = fs_err::symlink_metadata(&file)?;
                let mode = if found.permissions().mode() & 0o100 == 0 { "100644" } else { "100755" };
                if found.is_symlink() {
                    let target = fs_err::read_link(file)?;
                    record(path, LINK, hash_object("--stdin").input(target.as_os_str().as_bytes()).text()?);
                } else if let Some(lfs) =
                    self.lfs.as_ref().filter(|_| filtered.get(path) == Some(&Filter::Lfs))
                {
                    record(path, mode, hash_object("--stdin").input(lfs.clean(&file, store)?).text()?);
                } else {
                    let (mut start, has_attributes) = (Vec::new(), has_attributes(root, path));
                    fs_err::File::open(file)?.take(MAX_PLAIN_BYTES).read_to_end(&mut start)?;
                    if start.contains(&b'\r') && (has_attributes || !start.contains(&0)) {
                        with_crlf.push((path, mode));
                    } else if !store || has_attributes || found.len() > MAX_PLAIN_BYTES {
                        for_git.push((path, mode));
                    } else {
                        record(path, mode, batch.write("blob", &start)?);
                    }
                }
            }
            Ok(())
        })?;
        let input =
            |files: &[(&Path, _)]| files.iter().map(|(path, _)| quoted(path) + "\n").collect::<String>();
        if !for_git.is_empty() {
            let ids = hash_object("--stdin-paths").input(input(&for_git)).text()?;
            ensure!(ids.lines().count() == for_git.len(), "git did not hash every file");
            for_git
                .iter()
                .zip(ids.lines())
                .for_each(|((path, mode), id)| drop(record(path, mode, id.into())));
        }
        if !with_crlf.is_empty() {
            // A file that was committed with CRLF keeps it under `text=auto`, which git knows only from an index.
            let scratch = Scratch::new_in(&self.git.dir)?;
            let git = self
                .line_endings
                .apply_to(&git, scratch.path())?
                .with("GIT_INDEX_FILE", scratch.path().join("index"));
            let before = with_crlf
                .iter()
                .map(|(path, _)| Ok((path.into(), self.git.entry(base, path)?.filter(Entry::is_file))));
            git.stage(&before.collect::<Result<_>>()?, base)?;
            let add = ["update-index", "--add"]
                .into_iter()
                .chain((!store).then_some("--info-only"))
                .chain(["--stdin"]);
            git.run(add).input(input(&with_crlf)).bytes()?;
            let listing = git.run(["ls-files", "-z", "--format=%(objectname)"]).bytes()?;
            ensure!(fields(&listing).count() == with_crlf.len(), "git did not hash every file");
            with_crlf.sort_by_key(|(path, _)| path.as_os_str());
            for ((path, mode), id) in with_crlf.iter().zip(fields(&listing)) {
                record(path, mode, String::from_utf8_lossy(id).into());
            }
        }
        Ok(edits)
    }
}
