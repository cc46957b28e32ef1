//! Just enough of git's index, version 2, to swap some of its entries. Git would parse and hash it all, twice.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{self, Algorithm};

use super::tree::Entry;

const HEADER: &[u8] = b"DIRC\0\0\0\x02";

/// The bytes before an entry's id: its times, inode, mode, owner and size.
const FACTS: usize = 40;

const PIECE: usize = 60 << 10;

pub(crate) struct Index<'a> {
    hash: &'static Algorithm,
    /// Each path, in order, with its whole entry.
    pub(crate) entries: Vec<(&'a [u8], &'a [u8])>,
    /// The ids of the directories, which spare `git status` the reading of every tree.
    trees: &'a [u8],
}

impl<'a> Index<'a> {
    pub(crate) fn parse(bytes: &'a [u8], hash: &'static Algorithm) -> Result<Self> {
        ensure!(bytes.starts_with(HEADER), "git wrote an index in an unknown form");
        let name_at = FACTS + hash.output_len() + 2;
        let parse = || {
            let (count, mut rest) = number(&bytes[HEADER.len()..])?;
            let mut entries = Vec::with_capacity(count.min(rest.len() / name_at));
            for _ in 0..count {
                let name = std::ffi::CStr::from_bytes_until_nul(rest.get(name_at..)?).ok()?.to_bytes();
                let (entry, after) = rest.split_at_checked((name_at + name.len() + 1).next_multiple_of(8))?;
                entries.push((name, entry));
                rest = after;
            }
            rest = &rest[..rest.len().checked_sub(hash.output_len())?];
            let trees = rest.strip_prefix(b"TREE").and_then(number).and_then(|(size, rest)| rest.get(..size));
            Some(Self { hash, entries, trees: trees.unwrap_or_default() })
        };
        parse().context("an index is damaged")
    }

    /// Without `found`, the file is yet to be written.
    pub(super) fn entry(
        path: &[u8],
        Entry { mode, id }: &Entry,
        found: Option<&Metadata>,
    ) -> Result<Vec<u8>> {
        let times = found.map_or([0; 4], |it| [it.ctime(), it.ctime_nsec(), it.mtime(), it.mtime_nsec()]);
        let [device, inode, user, group, size] =
            found.map_or([0; 5], |it| [it.dev(), it.ino(), it.uid().into(), it.gid().into(), it.len()]);
        let facts = [
            times.map(|time| time as u64).as_slice(),
            &[device, inode, u64::from_str_radix(mode, 8)?, user, group, size],
        ]
        .concat();
        let mut entry: Vec<_> = facts.into_iter().flat_map(|fact| (fact as u32).to_be_bytes()).collect();
        entry.extend([&hex::decode(id)?[..], &(path.len().min(0xfff) as u16).to_be_bytes(), path].concat());
        entry.resize((entry.len() + 1).next_multiple_of(8), 0);
        Ok(entry)
    }

    pub(super) fn only(&self, keeps: fn(&[u8]) -> bool) -> Self {
        Self {
            entries: self.entries.iter().copied().filter(|(name, _)| keeps(name)).collect(),
            trees: &[],
            ..*self
        }
    }

    /// Writes its file, with `swaps` put in or taken out.
    pub(super) fn write(&self, to: &Path, swaps: &BTreeMap<&[u8], Option<&[u8]>>) -> Result<()> {
        let (mut entries, mut rest) = (Vec::new(), &self.entries[..]);
        for (path, entry) in swaps {
            let (before, after) = rest.split_at(rest.partition_point(|(name, _)| name < path));
            entries.push((before, *entry));
            rest = &after[usize::from(after.first().is_some_and(|(name, _)| name == path))..];
        }
        entries.push((rest, None));
        let entries = entries.iter().flat_map(|(kept, new)| kept.iter().map(|(_, entry)| *entry).chain(*new));
        let header = [HEADER, &(entries.clone().count() as u32).to_be_bytes()].concat();

        let above = |path: &&[u8]| {
            (0..path.len()).filter(|&at| path[at] == b'/').map(|at| path[..=at].to_vec()).collect::<Vec<_>>()
        };
        let stale = swaps.keys().flat_map(above).chain([Vec::new()]).collect();
        let mut trees = Vec::new();
        let trees = match self.copy_trees(&mut { self.trees }, b"", &stale, &mut trees) {
            Some(()) => [b"TREE", &(trees.len() as u32).to_be_bytes(), &trees[..]].concat(),
            None => Vec::new(),
        };

        // In pieces, since fresh memory for all of it would cost more than the writing.
        let (mut file, mut checksum) = (fs_err::File::create(to)?, digest::Context::new(self.hash));
        let mut piece = header;
        for entry in entries {
            piece.extend_from_slice(entry);
            if piece.len() > PIECE {
                checksum.update(&piece);
                file.write_all(&piece)?;
                piece.clear();
            }
        }
        piece.extend(trees);
        checksum.update(&piece);
        piece.extend(checksum.finish().as_ref());
        Ok(file.write_all(&piece)?)
    }

    /// Copies one directory's record and those below it, without the ids of the `stale` ones.
    fn copy_trees(
        &self,
        rest: &mut &[u8],
        parent: &[u8],
        stale: &BTreeSet<Vec<u8>>,
        to: &mut Vec<u8>,
    ) -> Option<()> {
        let name_end = rest.iter().position(|&byte| byte == 0)?;
        let line_end = name_end + rest[name_end..].iter().position(|&byte| byte == b'\n')?;
        let (files, dirs) = str::from_utf8(&rest[name_end + 1..line_end]).ok()?.split_once(' ')?;
        let id_length = if files.starts_with('-') { 0 } else { self.hash.output_len() };
        let (record, after) = rest.split_at_checked(line_end + 1 + id_length)?;
        let path = if name_end == 0 { Vec::new() } else { [parent, &record[..name_end], b"/"].concat() };
        if stale.contains(&path) {
            to.extend(&record[..=name_end]);
            writeln!(to, "-1 {dirs}").ok()?;
        } else {
            to.extend(record);
        }
        *rest = after;
        (0..dirs.parse().ok()?).try_for_each(|_: usize| self.copy_trees(rest, &path, stale, to))
    }
}

fn number(bytes: &[u8]) -> Option<(usize, &[u8])> {
    bytes.split_first_chunk().map(|(number, rest)| (u32::from_be_bytes(*number) as usize, rest))
}
