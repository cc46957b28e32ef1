//! What a step can reach. Every server here is one of ours on loopback; other names go to a mock proxy.

use serde_json::json;
use wavelock_testkit::{MockModel, Project, Reply};

use crate::support::{BROKER, call_model, http, project, seen_inside};

fn server() -> MockModel {
    MockModel::start(|_| Reply::Raw(200, "served".into()))
}

fn allowing(project: &Project, domains: &[&str]) {
    project.write(
        "wave.yaml",
        &json!({"runtime": {"sandbox": {"default_allowed_domains": domains}}}).to_string(),
    );
}

#[test]
fn a_port_of_this_machine_takes_a_name_in_the_project_and_the_users_consent() {
    let (project, named, other) = (project(), server(), server());
    let address = format!("localhost:{}", named.port());
    allowing(&project, &[&address]);
    project
        .pipeline(json!([{"id": "a", "script": "true"}]))
        .run()
        .exits(2)
        .says(&format!("wave allow {address}"));
    project.wave(&["allow", &address]).exits(0);

    let by_each_way = |url: String| {
        format!("curl -sS {url}; curl -sS --noproxy '' {url}; curl -sS --noproxy '' --proxytunnel {url}")
    };
    assert_eq!(seen_inside(&project, &by_each_way(named.url())), "servedservedserved");
    assert_eq!(
        project.activities("network").iter().filter(|request| request["refusal"].is_null()).count(),
        3
    );

    let seen = seen_inside(&project, &by_each_way(other.url()));
    assert!(
        seen.contains(&format!("This step may reach {address}")) && other.requests().is_empty(),
        "{seen}"
    );
    project
        .wave(&["logs", "--kind", "network", "--refused"])
        .says(&format!("refused 127.0.0.1:{}", other.port()));

    project.wave(&["allow", &address, "--revoke"]).exits(0);
    project.run().exits(2);
}

#[test]
fn an_allowed_name_that_leads_to_a_private_address_is_refused() {
    let (project, outside) = (project(), server());
    let port = outside.port();
    allowing(&project, &[&format!("*:{port}")]);
    let ask = |host: &str| http(BROKER, &format!("GET http://{host}:{port}/"), "");
    let seen = seen_inside(
        &project,
        &["localhost", "127.1", "2130706433", "0.0.0.0", "[::ffff:127.0.0.1]"].map(ask).join("\n"),
    );
    assert_eq!(seen.matches("leads to the private address").count(), 5, "{seen}");
    assert!(outside.requests().is_empty());
}

#[test]
fn allowed_domains_and_the_model_go_through_the_users_proxy() {
    let (mut project, proxy) = (project(), server());
    for name in ["HTTP_PROXY", "HTTPS_PROXY"] {
        project.set(name, &proxy.url().replace("//", "//me:made-up-password@"));
    }
    project.set("ANTHROPIC_BASE_URL", "http://model.invalid");
    allowing(&project, &["*.docs.invalid"]);
    let calls = [
        "curl -sS -H 'Host: other.invalid' http://a.docs.invalid/page; env | grep -c made-up",
        "curl -s https://b.docs.invalid; curl -s https://other.invalid; curl -s http://a.docs.invalid:22",
        &call_model(json!({})),
    ];
    let seen = seen_inside(&project, &calls.join("\n"));
    assert!(seen.starts_with("served0\n"), "{seen}");

    let requests = proxy.requests();
    let paths: Vec<_> = requests.iter().map(|request| request.path.as_str()).collect();
    assert_eq!(
        paths,
        ["http://a.docs.invalid/page", "b.docs.invalid:443", "http://model.invalid/v1/messages"]
    );
    assert_eq!(requests[0].headers["host"], "a.docs.invalid");
    assert!(requests.iter().all(|request| request.headers.contains_key("proxy-authorization")));
    project
        .wave(&["logs", "--refused"])
        .says("other.invalid:443")
        .says("a.docs.invalid:22")
        .never_says("b.docs");
}

#[test]
fn the_vendor_cannot_be_made_to_reach_out_for_the_step() {
    let (mut project, model) = (project(), server());
    project.use_model(&model);
    let image = |source| json!({"messages": [{"content": [{"type": "image", "source": source}]}]});
    let refused = [
        json!({"tools": [{"type": "web_fetch_20250910"}]}),
        json!({"tools": [{"type": "web_search_20250305"}]}),
        json!({"mcp_servers": [{"url": "https://other.invalid"}]}),
        image(json!({"type": "url", "url": "https://other.invalid/secret"})),
    ];
    let seen = seen_inside(&project, &refused.map(call_model).join("\n"));
    assert_eq!((seen.matches("403 Forbidden").count(), model.requests().len()), (4, 0), "{seen}");

    let own_tool = json!({"tools": [{"name": "web_fetch"}], "messages": [{"content": [{"type": "tool_use", "input": {"source": "https://a.invalid"}}]}]});
    project.write("wave.yaml", "personas: {craftsman: {permissions: {allowed_tools: ['*', WebSearch]}}}");
    let passed = [
        own_tool,
        image(json!({"type": "base64", "data": "AAAA"})),
        json!({"tools": [{"type": "web_search_20250305"}]}),
    ];
    seen_inside(&project, &passed.map(call_model).join("\n"));
    assert_eq!(model.requests().len(), 3);
}
