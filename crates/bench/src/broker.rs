//! What the broker adds to a call to the model, and what a question about a tool call costs.

use std::io::{Read, Write};
use std::net::TcpStream;

use anyhow::{Result, ensure};
use serde_json::json;
use wavelock_testkit::{MockModel, Reply};

use crate::Bench;
use crate::figures::{median, ms, row, table, time};
use crate::workloads::{step, with_files, write_pipeline};

const CALLS: usize = 20;
const SIZES: [(&str, usize); 2] = [("1 KB", 1_000), ("1 MB", 1_000_000)];

/// One request on a connection of its own, which must succeed.
pub(crate) fn request(address: &str, head: &str, body: &str) -> Result<()> {
    let mut stream = TcpStream::connect(address)?;
    let length = body.len();
    stream.write_all(
        format!("{head}\r\nhost: {address}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}")
            .as_bytes(),
    )?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    ensure!(answer.starts_with("HTTP/1.1 200"), "{head}: {answer:.500}");
    Ok(())
}

/// Prints the median time of a streamed call of each size.
pub(crate) fn probe(url: &str) -> Result<()> {
    for (_, size) in SIZES {
        let messages = json!([{"role": "user", "content": "word ".repeat(size / 5)}]);
        let body = json!({"model": "claude-haiku-4-5", "stream": true, "messages": messages}).to_string();
        let call =
            |_| time(|| request(url.trim_start_matches("http://"), "POST /v1/messages HTTP/1.1", &body));
        println!("{}", median((0..CALLS).map(call).collect::<Result<_>>()?));
    }
    Ok(())
}

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    let (model, mut project) = (MockModel::start(|_| Reply::Text("ok".into())), with_files(bench, 20)?);
    project.env.push(("ANTHROPIC_BASE_URL", model.url().into()));
    fs_err::copy(std::env::current_exe()?, project.sh("printf %s ~/bin/bench")?)?;
    let probe = "bench --probe $ANTHROPIC_BASE_URL";
    let question = json!({"tool_name": "Bash", "tool_input": {"command": "cargo test"}});
    let ask = format!(
        "start=$(date +%s%N); for n in $(seq {CALLS}); do echo '{question}' | /run/wave/hook >/dev/null || exit; done; echo $((($(date +%s%N) - start) / {CALLS}))e-6"
    );
    let more = json!({"output_artifacts": [{"name": "out", "path": ".wave/output/times"}], "handover": {}});
    write_pipeline(
        &project,
        "w",
        vec![step("s", &format!("{{ {probe}; {ask}; }} > .wave/output/times"), None, &more)],
    )?;
    project.commit()?;

    let [small, large, small_inside, large_inside, hook] = bench.medians(|| {
        let printed =
            project.sh(&format!("{probe}; wave run w request >&2; wave artifacts --step s --show out"))?;
        let times = printed.lines().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        times.try_into().map_err(|_| anyhow::anyhow!("the probes printed {printed}"))
    })?;
    table("Call | Direct | In a step | Added");
    for ((size, _), (direct, inside)) in SIZES.into_iter().zip([(small, small_inside), (large, large_inside)])
    {
        row(&[format!("To the model, {size}"), ms(direct), ms(inside), ms(inside - direct)]);
    }
    row(&["The hook before a tool call".into(), String::new(), ms(hook), ms(hook)]);
    Ok(())
}
