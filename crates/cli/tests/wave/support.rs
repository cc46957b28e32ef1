use serde_json::{Value, json};
use wavelock_testkit::{MockModel, Project, User};

pub(crate) fn project_of(user: User) -> Project {
    Project::new(env!("CARGO_BIN_EXE_wave"), user)
}

pub(crate) fn project() -> Project {
    project_of(User::Ordinary)
}

/// Runs a test as root and as an ordinary user.
pub(crate) fn as_each_user(test: impl Fn(Project)) {
    for user in [User::Root, User::Ordinary] {
        eprintln!("as {user:?}");
        test(project_of(user));
    }
}

/// A step in which the stand-in agent runs `code`, as a persona that may write, with `more` keys.
pub(crate) fn agent(id: &str, code: &str, more: Value) -> Value {
    let prompt: String = code.lines().map(|line| format!("$ {line}\n")).collect();
    let mut step = json!({"id": id, "persona": "craftsman", "exec": {"source": prompt}});
    step.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    step
}

pub(crate) fn only(code: &str) -> Value {
    json!([agent("a", code, json!({}))])
}

pub(crate) fn tested_by(command: &str) -> Value {
    json!({"contract": {"type": "test_suite", "command": command}})
}

pub(crate) fn attempts(max_attempts: u32) -> Value {
    json!({"max_attempts": max_attempts, "base_delay": "0s"})
}

/// One artifact, `out`, at this path.
pub(crate) fn out(path: &str) -> Value {
    json!([{"name": "out", "path": path}])
}

/// Runs `code` in a step, and returns all that it printed.
pub(crate) fn seen_inside(project: &Project, code: &str) -> String {
    let code = format!("{{ {code}\n}} > .wave/output/seen 2>&1");
    project
        .pipeline(json!([agent("a", &code, json!({"output_artifacts": out(".wave/output/seen")}))]))
        .run()
        .exits(0);
    project.artifact("a", "out")
}

/// An argument for `sleep` by which a test can tell its own process from all others.
pub(crate) fn unique_nap() -> String {
    static NEXT: std::sync::atomic::AtomicU32 = std::sync::atomic::AtomicU32::new(100);
    format!("{}.{}", NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed), std::process::id())
}

/// As whoever runs the tests, who can reach the installed CLIs and toolchains.
pub(crate) fn with_real_agents(model: &MockModel) -> Project {
    let is_root = std::os::unix::fs::MetadataExt::uid(&std::fs::metadata("/proc/self").unwrap()) == 0;
    let mut project = project_of(if is_root { User::Root } else { User::Ordinary });
    project.use_real_agents();
    project.use_model(model);
    project
}

/// Shell code that sends one request to a port on loopback and prints the answer. It needs only bash.
pub(crate) fn http(port: &str, request_line: &str, body: &str) -> String {
    let request =
        r"%s HTTP/1.1\r\nhost: x\r\nx-api-key: mine\r\ncontent-length: %s\r\nconnection: close\r\n\r\n%s";
    format!(
        r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/$0 && printf "{request}" "$1" ${{#2}} "$2" >&3 && cat <&3' {port} '{request_line}' '{body}'"#
    )
}

/// The broker's port, in shell code.
pub(crate) const BROKER: &str = "${WAVE_BROKER##*:}";

/// Shell code that calls the model once, as the agent's shell could.
pub(crate) fn call_model(body: Value) -> String {
    http(BROKER, "POST /v1/messages", &body.to_string())
}

/// A step that runs `script`, with `more` keys.
pub(crate) fn command(id: &str, script: &str, more: Value) -> Value {
    with(json!({"id": id, "script": script}), more)
}

pub(crate) fn with(mut step: Value, more: Value) -> Value {
    step.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    step
}

/// A step whose one artifact, `out`, is this JSON.
pub(crate) fn giving(id: &str, json: Value) -> Value {
    let artifacts = json!([{"name": "out", "source": "stdout", "type": "json"}]);
    command(id, &format!("echo '{json}'"), json!({"output_artifacts": artifacts}))
}

pub(crate) fn add_pipeline(project: &Project, name: &str, pipeline: Value) {
    let pipeline = if pipeline.is_array() { json!({"steps": pipeline}) } else { pipeline };
    project.write(&format!(".wave/pipelines/{name}.yaml"), &format!("{pipeline:#}"));
}

/// The latest run's steps, as `id=state`.
pub(crate) fn states(project: &Project) -> String {
    let state =
        |step: &Value| format!("{}={}", step["id"].as_str().unwrap(), step["state"].as_str().unwrap());
    project.status()["steps"].as_array().unwrap().iter().map(state).collect::<Vec<_>>().join(" ")
}
