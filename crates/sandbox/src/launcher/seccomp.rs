//! Turns lists of system calls into filters.

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

/// A call, and tests of its arguments of which one must hold. With none, it always matches.
pub(super) type Rule = (libc::c_long, Vec<(u8, SeccompCmpOp, u64)>);

pub(super) fn always(calls: &[libc::c_long]) -> Vec<Rule> {
    calls.iter().map(|&call| (call, Vec::new())).collect()
}

pub(super) fn compile(rules: Vec<Rule>, action: SeccompAction) -> Result<BpfProgram, BackendError> {
    let test = |(argument, comparison, value)| {
        SeccompRule::new(vec![SeccompCondition::new(argument, SeccompCmpArgLen::Dword, comparison, value)?])
    };
    let rule = |(call, tests): Rule| Ok((call, tests.into_iter().map(test).collect::<Result<_, _>>()?));
    let rules = rules.into_iter().map(rule).collect::<Result<_, BackendError>>()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, action, std::env::consts::ARCH.try_into()?)?;
    let step = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    // The x32 calls have numbers of their own, which no rule would match.
    let no_x32 = vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE, 1, 0x4000_0000),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    Ok([no_x32, filter.try_into()?].concat())
}
