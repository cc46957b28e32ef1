//! Git LFS, without its program, which would follow a workspace's `.lfsconfig` onto the network.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use aws_lc_rs::digest::{Context, SHA256};

use super::git::fields;
use super::index::Index;
use super::plumbing::Plumbing;
use super::tree::{Entry, path_of};

const VERSION: &str = "version https://git-lfs.github.com/spec/v1";
const MAX_POINTER_BYTES: u64 = 1024;

/// What git holds in place of a large file.
#[derive(Debug, PartialEq)]
pub(crate) struct Pointer {
    id: String,
    size: u64,
}

impl Pointer {
    pub(crate) fn parse(content: &[u8]) -> Option<Self> {
        let rest = str::from_utf8(content.strip_prefix(VERSION.as_bytes())?).ok()?;
        let ["oid", id, "size", size] = *rest.split_whitespace().collect::<Vec<_>>() else { return None };
        let is_id = |id: &&str| id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        Some(Self { id: id.strip_prefix("sha256:").filter(is_id)?.into(), size: size.parse().ok()? })
    }

    fn in_file(file: &Path) -> Option<Self> {
        file.symlink_metadata().ok().filter(|found| found.is_file() && found.len() < MAX_POINTER_BYTES)?;
        Self::parse(&std::fs::read(file).ok()?)
    }

    /// The pointer to `content`, which is passed on to `copy`.
    pub(crate) fn to(content: impl Read, mut copy: impl Write) -> Result<Self> {
        let (mut content, mut hash, mut size) = (BufReader::new(content), Context::new(&SHA256), 0);
        while let part @ [_, ..] = content.fill_buf()? {
            let length = part.len();
            hash.update(part);
            copy.write_all(part)?;
            content.consume(length);
            size += length as u64;
        }
        Ok(Self { id: hex::encode(hash.finish()), size })
    }

    /// Where a store keeps its content.
    pub(crate) fn place(&self) -> PathBuf {
        ["objects", &self.id[..2], &self.id[2..4], &self.id].iter().collect()
    }
}

/// A repository's store of large files. Its directory exists once the repository has used LFS.
#[derive(Clone)]
pub(crate) struct Store(pub(crate) PathBuf);

impl Store {
    pub(crate) fn is_used(&self) -> bool {
        self.0.join("objects").is_dir()
    }

    pub(crate) fn has(&self, pointer: &Pointer) -> bool {
        self.0.join(pointer.place()).metadata().is_ok_and(|found| found.len() == pointer.size)
    }

    /// The content is on disk when this returns.
    pub(crate) fn add(&self, file: &Path) -> Result<Pointer> {
        fs_err::create_dir_all(self.0.join("tmp"))?;
        let mut copy = tempfile::Builder::new()
            .permissions(PermissionsExt::from_mode(0o666))
            .tempfile_in(self.0.join("tmp"))?;
        let pointer = Pointer::to(fs_err::File::open(file)?, &mut copy)?;
        let place = self.0.join(pointer.place());
        fs_err::create_dir_all(place.parent().unwrap_or(&self.0))?;
        copy.as_file().sync_data()?;
        copy.persist(place)?;
        Ok(pointer)
    }

    /// What git would record for a file. One that is empty, or still a pointer, stays as it is.
    pub(super) fn clean(&self, file: &Path, keeps: bool) -> Result<Vec<u8>> {
        if fs_err::metadata(file)?.len() == 0 || Pointer::in_file(file).is_some() {
            // So that a push looks for the object.
            fs_err::create_dir_all(self.0.join("objects"))?;
            return Ok(fs_err::read(file)?);
        }
        let Pointer { id, size } =
            if keeps { self.add(file)? } else { Pointer::to(fs_err::File::open(file)?, std::io::sink())? };
        Ok(format!("{VERSION}\noid sha256:{id}\nsize {size}\n").into())
    }
}

impl Plumbing {
    fn large_files(&self, dir: &Path, index: &Path) -> Result<Vec<(PathBuf, Entry)>> {
        let git = self.git.in_tree(dir).with("GIT_INDEX_FILE", index);
        let listing = git.run(["ls-files", "-z", "--stage", ":(attr:filter=lfs)"]).bytes()?;
        let parse = |line: &[u8]| {
            let (facts, path) = line.split_at(line.iter().position(|&byte| byte == b'\t')?);
            let mut facts = str::from_utf8(facts).ok()?.split(' ').map(String::from);
            Some((path_of(&path[1..]), Entry { mode: facts.next()?, id: facts.next()? }))
        };
        Ok(fields(&listing).filter_map(parse).filter(|(_, entry)| entry.is_file()).collect())
    }

    /// Replaces the pointers in `dir` with what the store has, and tells the index that nothing changed.
    pub(super) fn smudge(&self, dir: &Path, index: &Path) -> Result<()> {
        let Some(store) = self.lfs.as_ref().filter(|store| store.is_used()) else { return Ok(()) };
        let (files, mut entries) = (self.large_files(dir, index)?, BTreeMap::new());
        for (path, entry) in &files {
            let (file, name) = (dir.join(path), path.as_os_str().as_bytes());
            if let Some(pointer) = Pointer::in_file(&file).filter(|pointer| store.has(pointer)) {
                let mut content = fs_err::File::open(store.0.join(pointer.place()))?.into_file();
                let mut file = fs_err::File::create(file)?.into_file();
                std::io::copy(&mut content, &mut file)?;
                entries.insert(name, Index::entry(name, entry, Some(&file.metadata()?))?);
            }
        }
        let swaps = entries.iter().map(|(name, entry)| (*name, Some(&entry[..]))).collect();
        Index::parse(&fs_err::read(index)?, self.objects.hash)?.write(index, &swaps)
    }

    /// The pointers of a commit whose content the user does not have, if the repository uses LFS.
    pub(super) fn unfetched(&self, commit: &str) -> Result<Option<Vec<Pointer>>> {
        let Some(store) = self.lfs.as_ref().filter(|store| store.is_used()) else { return Ok(None) };
        let ((scratch, index), mut lacking) = (self.index_of(commit)?, Vec::new());
        for (_, entry) in self.large_files(scratch.path(), &index)? {
            let pointer = Pointer::parse(&self.git.object(&entry.id)?.content);
            lacking.extend(pointer.filter(|pointer| !store.has(pointer)));
        }
        Ok(Some(lacking))
    }
}
