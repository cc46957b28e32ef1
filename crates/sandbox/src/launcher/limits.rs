//! Keeps a jail from taking all of the machine's processes or memory. It needs no control group.

use std::fs::{read_dir, read_to_string, write};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::Timespec;
use rustix::fs::StatVfs;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

const PROCESSES: u64 = 8192;

/// The kernel stops forks only this far past the limit, so that the watcher sees it passed and can say so.
/// It includes the 300 ids that a pid namespace does not use twice.
const SLACK: u64 = 512;

const INTERVAL: Duration = Duration::from_millis(200);
pub(super) const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: INTERVAL.subsec_nanos() as _ };

pub(super) struct Limits {
    processes: u64,
    memory_mib: u64,
    /// Directories whose files are in memory.
    private: Vec<PathBuf>,
    /// Whether the process with this id is in the jail.
    is_ours: fn(i32) -> bool,
    next_look: Instant,
    complaint: Option<String>,
}

impl Limits {
    /// Call it while `/proc` can still be written. A kernel that refuses any of this leaves it to the watcher.
    pub(super) fn set(
        processes: Option<u64>,
        memory_mib: Option<u64>,
        private: Vec<PathBuf>,
        is_ours: fn(i32) -> bool,
    ) -> Self {
        let (processes, machine, is_init) =
            (processes.unwrap_or(PROCESSES), rustix::system::sysinfo(), std::process::id() == 1);
        // Without a namespace, the kernel counts the user's other processes too.
        let most = processes.saturating_add(SLACK + if is_init { 0 } else { u64::from(machine.procs) });
        let allowed = Some(getrlimit(Resource::Nproc).maximum.map_or(most, |hard| hard.min(most)));
        setrlimit(Resource::Nproc, Rlimit { current: allowed, maximum: allowed }).ok();
        // That does not bind root, and this does.
        if is_init && has_own_pid_max(&rustix::system::uname().release().to_string_lossy()) {
            write("/proc/sys/kernel/pid_max", most.to_string()).ok();
        }
        // Should the machine run out first, the kernel ends a step's process sooner than any other.
        write("/proc/self/oom_score_adj", "500").ok();

        let machine_mib = (machine.totalram * u64::from(machine.mem_unit)) >> 20;
        Self {
            processes,
            memory_mib: memory_mib.unwrap_or(machine_mib / 4 * 3),
            private,
            is_ours,
            next_look: Instant::now() + INTERVAL,
            complaint: None,
        }
    }

    /// It looks only now and then, and less often where looking takes long.
    pub(super) fn are_passed(&mut self) -> bool {
        let now = Instant::now();
        if now >= self.next_look {
            self.complaint = self.passed();
            self.next_look = now + (now.elapsed() * 20).clamp(INTERVAL, 5 * INTERVAL);
        }
        self.complaint.is_some()
    }

    /// Looks once more after a failure, which may have come of a fork that the kernel refused.
    pub(super) fn explain(&mut self, code: u8) {
        if code != 0 && self.complaint.is_none() {
            let full = |dir: &PathBuf| exhausted(dir, &rustix::fs::statvfs(dir).ok()?);
            self.complaint = self.passed().or_else(|| self.private.iter().find_map(full));
        }
    }

    /// For when the jail is empty, so that nothing can be printed after the complaint.
    pub(super) fn conclude(self, code: u8) -> u8 {
        if let Some(complaint) = self.complaint {
            writeln!(std::io::stderr(), "\nwave: {complaint}").ok();
        }
        code
    }

    /// Names the limit that the jail is over, if any.
    fn passed(&self) -> Option<String> {
        let over = |limit: String, key| {
            Some(format!("over the limit of {limit}; `resources.{key}` in the user's config.yaml raises it"))
        };
        let too_many = || over(format!("{} processes and threads", self.processes), "processes");
        let is_process = |name: &str| name.parse().is_ok_and(self.is_ours);
        let all = read_dir("/proc").ok()?.flatten();
        let all: Vec<_> = all.filter(|entry| entry.file_name().to_str().is_some_and(is_process)).collect();
        // Among thousands that all want to run, there is no time to read about each.
        if all.len() as u64 > self.processes {
            return too_many();
        }
        let read =
            |path: PathBuf| std::fs::read(path).map(|text| String::from_utf8_lossy(&text).into_owned());
        let all =
            all.iter().filter_map(|entry| Some((entry.path(), read(entry.path().join("status")).ok()?)));
        let all: Vec<_> = all.collect();
        if all.iter().map(|(_, status)| sum(status, &["Threads"])).sum::<u64>() > self.processes {
            return too_many();
        }

        let files: u64 = self.private.iter().map(|dir| used_kib(dir)).sum();
        let roughly = |status: &str| sum(status, &["RssAnon", "RssShmem", "VmSwap"]);
        // Slow, but it counts once the pages that processes share.
        let exactly = |dir: &Path| {
            Some(sum(&read_to_string(dir.join("smaps_rollup")).ok()?, &["Pss_Anon", "Pss_Shmem", "SwapPss"]))
        };
        let is_over = |kib: u64| (files + kib) >> 10 > self.memory_mib;
        if is_over(all.iter().map(|(_, status)| roughly(status)).sum())
            && is_over(all.iter().map(|(dir, status)| exactly(dir).unwrap_or_else(|| roughly(status))).sum())
        {
            return over(format!("{} MiB of memory, with /tmp and HOME", self.memory_mib), "memory_mib");
        }
        None
    }
}

/// Before Linux 6.14 there is one `pid_max`, and root would set it for the whole machine.
fn has_own_pid_max(release: &str) -> bool {
    let numbers = release.split(|c: char| !c.is_ascii_digit()).map_while(|number| number.parse().ok());
    numbers.take(2).collect::<Vec<u32>>() >= vec![6, 14]
}

/// Of the numbers in the `name: number` lines that have these names.
fn sum(text: &str, names: &[&str]) -> u64 {
    let lines = text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| names.contains(name));
    lines.filter_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok()).sum()
}

/// The kernel's own limits on a private directory, which grow with the machine's memory.
fn exhausted(dir: &Path, space: &StatVfs) -> Option<String> {
    let limit = match (space.f_bfree, space.f_ffree) {
        (0, _) if space.f_blocks > 0 => format!("{} MiB", (space.f_blocks * space.f_frsize) >> 20),
        (_, 0) if space.f_files > 0 => format!("{} files", space.f_files),
        _ => return None,
    };
    Some(format!("{} is in memory, and at its limit of {limit}; write to the workspace", dir.display()))
}

fn used_kib(dir: &Path) -> u64 {
    rustix::fs::statvfs(dir).map_or(0, |space| ((space.f_blocks - space.f_bfree) * space.f_frsize) >> 10)
}

#[test]
fn the_whole_machines_pid_max_is_never_set() {
    assert!(["6.14.0-15-generic", "6.17-rc1", "7.0.1"].into_iter().all(has_own_pid_max));
    assert!(!["6.8.0-45-generic", "6.13.12", "5.15.167.4-WSL2", "6", ""].into_iter().any(has_own_pid_max));
}

#[test]
fn a_full_private_directory_names_its_limit() {
    let complaint = |free_blocks, free_files| {
        let mut space = rustix::fs::statvfs("/").unwrap();
        (space.f_blocks, space.f_frsize, space.f_files) = (512, 4096, 9);
        (space.f_bfree, space.f_ffree) = (free_blocks, free_files);
        exhausted("/tmp".as_ref(), &space)
    };
    assert!(complaint(0, 1).unwrap().contains("/tmp is in memory, and at its limit of 2 MiB"));
    assert!(complaint(1, 0).unwrap().contains("limit of 9 files"));
    assert_eq!(complaint(1, 1), None);
}
