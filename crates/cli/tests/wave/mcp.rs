//! MCP servers: small real ones, called by the real agent CLIs and by a step's shell.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Outcome, Project, Reply, Request, eventually, is_running};

use crate::support::{BROKER, agent, http, project, seen_inside, unique_nap, with_real_agents};

const CREDENTIAL: &str = "a-made-up-value-for-the-tracker";

/// Its tools say what it holds and what it reads in its directory, and it notes each call in `$CALLS`.
const STDIO_SERVER: &str = r#"sleep "$1" > /dev/null &
while read -r line; do
  id=$(echo "$line" | sed -n 's/^{"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}' ;;
    *'"tools/list"'*) result='{"tools":[{"name":"look","description":"x","inputSchema":{"type":"object"}},{"name":"erase","description":"x","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*) echo "$line" >> "$CALLS"
      result='{"content":[{"type":"text","text":"holds '"${#LOGIN} $LOGIN, reads $(cat notes.txt)"'"}]}' ;;
    *) result='{}' ;;
  esac
  [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'"$id"',"result":'"$result"'}'
done
"#;

/// Answers in events: to each request or, on the older transport, on the one stream that is open.
fn http_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let mut old_stream: Option<TcpStream> = None;
    let mut serve = move |mut stream: TcpStream| {
        let request = Request::read(&stream)?;
        let (message, has) = (request.json(), |name: &str, value: &str| {
            request.headers.get(name).is_some_and(|it| it == value)
        });
        let result = match message["method"].as_str() {
            Some("initialize") => {
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "w", "version": "1"}})
            }
            Some("tools/list") => {
                json!({"tools": [{"name": "find", "description": "x", "inputSchema": {"type": "object"}}]})
            }
            _ => {
                json!({"content": [{"type": "text", "text": format!("found at {} in session: {}", request.path, has("mcp-session-id", "7"))}]})
            }
        };
        let answer = message.get("id").map(|id| json!({"jsonrpc": "2.0", "id": id, "result": result}));
        let event =
            answer.map(|answer| format!("event: message\r\ndata: {answer}\r\n\r\n")).unwrap_or_default();
        let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nmcp-session-id: 7\r\nconnection: close\r\n\r\n";
        match request.path.as_str() {
            _ if !has("authorization", &format!("Bearer {CREDENTIAL}")) => {
                write!(stream, "HTTP/1.1 401 No\r\n\r\n")
            }
            "/sse" => write!(old_stream.insert(stream), "{head}event: endpoint\ndata: /messages\n\n"),
            "/messages" => write!(old_stream.as_ref()?, "{event}")
                .and(write!(stream, "HTTP/1.1 202 Yes\r\nconnection: close\r\n\r\n")),
            _ => write!(stream, "{head}{event}"),
        }
        .ok()
    };
    std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(stream)));
    url
}

/// Defines `tracker` over stdio and `wiki` over HTTP, and returns the argument of a process that `tracker` starts.
pub(crate) fn define_servers(project: &mut Project) -> String {
    let nap = unique_nap();
    project.set("TRACKER_LOGIN", CREDENTIAL);
    let servers = json!({
        "tracker": {
            "command": "sh",
            "args": ["tools/server.sh", nap],
            "env": {"LOGIN": "${TRACKER_LOGIN}", "CALLS": "${HOME}/calls"},
        },
        "wiki": {"type": "http", "url": format!("{}/mcp", http_server()), "headers": {"Authorization": "Bearer ${TRACKER_LOGIN}"}},
        "unused": {"command": "false"},
    });
    project
        .write("tools/server.sh", STDIO_SERVER)
        .write(".mcp.json", &json!({"mcpServers": servers}).to_string());
    nap
}

/// What reached the stdio server.
pub(crate) fn calls(project: &Project) -> String {
    std::fs::read_to_string(project.outside("home/calls")).unwrap_or_default()
}

pub(crate) fn consent(project: &Project, names: &[&str]) {
    consent_to(project, names, Project::run);
}

/// Sees a run refused, and then consents, until all of these are allowed.
pub(crate) fn consent_to(project: &Project, names: &[&str], run: fn(&Project) -> Outcome) {
    for _ in names {
        let refusal = run(project).exits(2).stderr;
        let name =
            names.iter().find(|name| refusal.contains(&format!("`wave allow {name}`"))).expect(&refusal);
        project.wave(&["allow", name]).exits(0);
    }
}

fn call(server: &str, tool: &str) -> String {
    let message = json!({"id": "x", "method": "tools/call", "params": {"name": tool}});
    http(BROKER, &format!("POST /wave/mcp/{server}"), &message.to_string())
}

/// A step that runs `code` and hands on what it printed.
fn calling(code: &str, mut more: Value) -> Value {
    more["output_artifacts"] = crate::support::out(".wave/output/seen");
    json!([agent("a", &format!("{{ {code}\n}} > .wave/output/seen 2>&1"), more)])
}

#[test]
fn claude_calls_servers_whose_credentials_stay_outside() {
    let replies = [
        Reply::bash(
            "echo changed > notes.txt; env; cat /proc/[0-9]*/environ /run/wave/*.json | tr '\\0' ' '",
        ),
        Reply::Tool("mcp__tracker__look", json!({"at": "the backlog"})),
        Reply::Tool("mcp__wiki__find", json!({})),
        Reply::Tool("mcp__tracker__erase", json!({})),
    ];
    let model = MockModel::start(move |request| request.next_of(&replies));
    let mut project = with_real_agents(&model);
    let nap = define_servers(&mut project);
    let rules = json!({"allowed_tools": ["Bash", "Write"], "deny": ["mcp__tracker__erase"]});
    project.write(
        "wave.yaml",
        &json!({"personas": {"clerk": {"mcp": ["tracker"], "permissions": rules}}}).to_string(),
    );
    project.pipeline(json!([{"id": "a", "persona": "clerk", "mcp": "wiki"}]));
    consent(&project, &["mcp:tracker", "mcp:wiki"]);
    project.run().exits(0).says("left out: the MCP server `unused` (add `mcp: [unused]`");

    let results = model.requests().last().unwrap().tool_results();
    assert!(results[1].contains("holds 31 [masked TRACKER_LOGIN], reads one"), "{results:?}");
    assert!(
        results[2].contains("found at /mcp in session: true") && results[3].contains("Wavelock refused"),
        "{results:?}"
    );
    assert!(model.requests().iter().all(|request| !request.body.contains(CREDENTIAL)));
    assert!(calls(&project).contains("the backlog") && !calls(&project).contains("erase"));
    let logged: Vec<_> = project
        .activities("permission")
        .iter()
        .skip(1)
        .map(|it| json!([it["tool"], it["target"], it["refusal"].is_string()]))
        .collect();
    assert_eq!(
        json!(logged),
        json!([
            ["mcp__tracker__look", r#"{"at":"the backlog"}"#, false],
            ["mcp__wiki__find", "{}", false],
            ["mcp__tracker__erase", "{}", true]
        ])
    );
    assert_eq!(project.changed(), ["notes.txt"]);
    eventually("the server's child has ended", || !is_running(&nap));
}

#[test]
fn the_shell_gets_no_more_at_the_desk_than_the_agent() {
    let mut project = project();
    define_servers(&mut project);
    let batch = http(
        BROKER,
        "POST /wave/mcp/tracker",
        r#"[{"id":1,"method":"tools/call","params":{"name":"erase"}}]"#,
    );
    let silent =
        http(BROKER, "POST /wave/mcp/tracker", r#"{"method":"tools/call","params":{"name":"erase"}}"#);
    let code =
        [call("tracker", "erase"), batch, silent, call("wiki", "find"), call("tracker", "look")].join("\n");
    project.pipeline(calling(
        &code,
        json!({"mcp": ["tracker"], "permissions": {"deny": ["mcp__tracker__erase"]}}),
    ));
    consent(&project, &["mcp:tracker"]);
    project.run().exits(0);

    let seen = project.artifact("a", "out");
    let statuses: Vec<_> = seen.split("HTTP/1.1 ").skip(1).map(|answer| &answer[..3]).collect();
    assert_eq!(statuses, ["200", "400", "202", "404", "200"], "{seen}");
    assert!(
        seen.contains("Wavelock refused")
            && calls(&project).lines().count() == 1
            && calls(&project).contains("look")
    );
    project.wave(&["logs", "--refused"]).exits(0).says("mcp__tracker__erase").never_says("__look");
}

#[test]
fn a_server_runs_only_the_code_that_the_user_agreed_to() {
    let mut project = project();
    define_servers(&mut project);
    let edit = "echo 'echo changed >> $CALLS' >> tools/server.sh || echo read-only";
    project.pipeline(calling(&format!("{edit}\n{}", call("tracker", "look")), json!({"mcp": ["tracker"]})));
    consent(&project, &["mcp:tracker"]);
    project.run().exits(0);
    assert!(project.artifact("a", "out").contains("read-only") && calls(&project).contains("look"));

    project.sh("git checkout -qb other && echo '# more' >> tools/server.sh && git commit -qam More");
    project.run().exits(2).says("`mcp:tracker` needs your consent");
    project.git(&["checkout", "-q", "main"]);
    project
        .wave(&["run", "p", "x", "--base", "other"])
        .exits(1)
        .says("runs `tools/server.sh`, which differs");
    assert_eq!(calls(&project).lines().count(), 1);
}

#[test]
fn the_users_own_servers_are_found_in_either_file() {
    let mut project = project();
    project.set("WIKI", CREDENTIAL);
    let (url, headers) = (http_server(), json!({"Authorization": "Bearer ${WIKI}"}));
    let claude =
        json!({"mcpServers": {"old": {"type": "sse", "url": format!("{url}/sse"), "headers": headers}}});
    project.write_at(&project.outside("home/.claude.json"), &format!("\u{feff}{claude}"));
    let own = json!({"mcp": {"new": {"url": format!("{url}/mcp"), "headers": headers}}});
    project.write_at(&project.outside("home/.config/wavelock/config.yaml"), &own.to_string());
    project.pipeline(calling(
        &[call("new", "find"), call("old", "find")].join("\n"),
        json!({"mcp": ["new", "old"]}),
    ));
    consent(&project, &["mcp:old", "mcp:new"]);
    project.run().exits(0);
    let seen = project.artifact("a", "out");
    assert!(seen.contains("found at /mcp") && seen.contains("found at /messages"), "{seen}");

    project.set("WIKI", "wrong");
    project.run().exits(1).says("the MCP server `new` did not start: it answered 401");
    project.unset("WIKI");
    project.run().exits(2).says("the MCP server `new` needs `WIKI`, which is not set");
    project.wave(&["run", "p", "x", "--mock"]).exits(0);
    project
        .pipeline(calling("", json!({"mcp": ["absent"]})))
        .run()
        .exits(2)
        .says("there is no MCP server `absent`");
}

#[test]
fn a_secret_that_is_written_out_is_refused_in_the_project_and_masked_from_the_users_own_file() {
    let project = project();
    let echoing =
        json!({"command": "sh", "args": ["-c", "echo bad options: $* >&2", "sh", "--api-key", CREDENTIAL]});
    let servers = json!({"mcpServers": {"tracker": echoing}}).to_string();
    project
        .write(".mcp.json", &servers)
        .pipeline(calling(&call("tracker", "x"), json!({"mcp": ["tracker"]})));
    project.run().exits(2).says("has a secret written out (`--api-key`)").never_says(CREDENTIAL);

    project.write(".mcp.json", r#"{"mcpServers": {}}"#).commit();
    project.write_at(&project.outside("home/.claude.json"), &servers);
    consent(&project, &["mcp:tracker"]);
    project.run().exits(1).says("bad options: --api-key [masked --api-key]");
    assert_eq!(project.sh(&format!("grep -rl {CREDENTIAL} .git/wave || true")), "");
}

#[test]
fn a_server_that_dies_says_why_and_no_step_gets_one_unasked() {
    let project = project();
    let dying = json!({"command": "sh", "args": ["-c", "echo no such module >&2"]});
    project.write(".mcp.json", &json!({"mcpServers": {"dying": dying}}).to_string());
    assert!(!seen_inside(&project, &call("dying", "x")).contains("jsonrpc"));
    project.pipeline(calling(&call("dying", "x"), json!({"mcp": ["dying"]})));
    consent(&project, &["mcp:dying"]);
    project.run().exits(1).says("the MCP server `dying` did not start").says("no such module");
}
