//! Real package managers against a mock registry that demands a token.

use serde_json::json;
use wavelock_testkit::Project;
use wavelock_testkit::registry::{MockRegistry, PRIVATE, STORE, TOKEN};

use crate::evidence::with_runners;
use crate::support::{agent, seen_inside, tested_by};

const PACKAGE: (&str, &str) = ("package.json", r#"{"name": "app", "version": "1.0.0"}"#);
const JSON: &str = "application/json";
const BYTES: &str = "application/octet-stream";

/// Its user reaches the world through the mock alone, and trusts its certificate.
fn project_with(install: &str, files: &[(&str, &str)]) -> (Project, MockRegistry) {
    let (mut project, registry) = (with_runners(files), MockRegistry::start());
    project.write("wave.yaml", &json!({"project": {"setup_command": install}}).to_string());
    project.write(".gitignore", "node_modules\n.venv\ntarget\n");
    at_home(&project, "company.pem", &registry.certificate);
    project.set("REQUESTS_CA_BUNDLE", project.outside("home/company.pem").to_str().unwrap());
    project.set("HTTPS_PROXY", &registry.url);
    project.set("HTTP_PROXY", &registry.url);
    (project, registry)
}

fn at_home(project: &Project, path: &str, content: &str) {
    project.write_at(&project.outside("home").join(path), content);
}

/// The files, packed by a command that writes `../packed`.
fn pack(project: &Project, command: &str, files: &[(&str, &str)]) -> Vec<u8> {
    files.iter().for_each(|(path, content)| at_home(project, &format!("unpacked/{path}"), content));
    project.sh(&format!("cd ~/unpacked; {command}; rm -r ~/unpacked"));
    std::fs::read(project.outside("home/packed")).unwrap()
}

const TAR: &str = "tar czf ../packed *";
const ZIP: &str = "python3 -c 'import glob,os,zipfile as z; a=z.ZipFile(\"../packed\",\"w\"); \
                   [a.write(f) for f in glob.glob(\"**\",recursive=True) if os.path.isfile(f)]; a.close()'";

/// Its install script fails if it can see the token.
fn publish_to_npm(project: &Project, registry: &MockRegistry, base: &str, name: &str, tarball: &str) {
    let script = "! env | grep registry-tok[e]n";
    let mut manifest = json!({"name": name, "version": "1.0.0", "scripts": {"postinstall": script}});
    let files = [("package/package.json", &*manifest.to_string()), ("package/index.js", "exports.n = 7")];
    registry.serve(tarball, BYTES, pack(project, TAR, &files));
    manifest["dist"] = json!({"tarball": tarball, "shasum": project.sh("sha1sum ~/packed")[..40]});
    let list = json!({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}});
    registry.serve(&format!("{base}/{name}"), JSON, list.to_string());
}

fn npmrc(key: &str, base: &str, token: &str) -> String {
    format!("\u{feff}{key} = {base}/\r\n{}/:_authToken={token}\r\n", base.split_once(':').unwrap().1)
}

#[test]
fn pnpm_adds_a_private_package_and_the_check_sees_it() {
    let (project, registry) =
        project_with("pnpm install", &[("package.json", r#"{"dependencies": {"old": "1.0.0"}}"#)]);
    let base = &registry.url;
    publish_to_npm(&project, &registry, base, "old", &format!("{base}/old/-/old-1.0.0.tgz"));
    publish_to_npm(&project, &registry, base, "@acme/seven", &format!("{base}/files/seven.tgz"));
    at_home(&project, ".npmrc", &npmrc("registry", base, TOKEN));
    let check = json!({"handover": tested_by(r#"node -e 'process.exit(require("@acme/seven").n - 7)'"#)});
    project
        .pipeline(json!([agent("a", "test -f node_modules/old/index.js && pnpm add @acme/seven", check)]))
        .run()
        .exits(0);
    assert_eq!(project.changed(), ["package.json", "pnpm-lock.yaml"]);
    let lockfile = project.result("pnpm-lock.yaml");
    assert!(lockfile.contains(&format!("{base}/files/seven.tgz")), "{lockfile}");
}

#[test]
fn npm_locks_the_real_addresses_and_the_token_stays_with_its_host() {
    let (project, registry) = project_with("true", &[PACKAGE]);
    let (base, moved) = (format!("{PRIVATE}/npm"), format!("{STORE}/moved.tgz"));
    let tarball = format!("{base}/@acme/seven/-/seven-1.0.0.tgz");
    publish_to_npm(&project, &registry, &base, "@acme/seven", &tarball);
    registry.serve(&moved, BYTES, std::fs::read(project.outside("home/packed")).unwrap());
    registry.redirect(&tarball, &moved);
    at_home(&project, ".npmrc", &npmrc("@acme:registry", &base, TOKEN));
    let seen = seen_inside(&project, &format!("curl -sS {moved}; npm install @acme/seven"));
    assert!(seen.contains("403") && seen.contains("added 1 package"), "{seen}");
    assert!(project.result("package-lock.json").contains(&tarball));
    let at_store: Vec<_> = registry.calls().into_iter().filter(|call| call.url == moved).collect();
    assert!(!at_store.is_empty() && at_store.iter().all(|call| call.login.is_none()), "{at_store:?}");
}

#[test]
fn an_ignored_npmrc_is_the_users_own_and_its_token_stays_out_of_steps() {
    let (project, registry) = project_with("true", &[PACKAGE]);
    let base = format!("{PRIVATE}/npm");
    registry.serve(&format!("{base}/a"), JSON, "listed\n");
    let settings = json!({"setup_command": "true", "ignored_files": [".npmrc"]});
    project.write("wave.yaml", &json!({"project": settings}).to_string()).write(".gitignore", ".npmrc\n");
    project
        .write(".npmrc", &(npmrc("registry", &base, TOKEN) + "ignore-scripts=true\ninit-author-name=Me\n"));
    let look = format!("curl -sS {base}/a; grep -c 'registry-tok[e]n' .npmrc; cat $npm_config_userconfig");
    let seen = seen_inside(&project, &look);
    assert!(seen.starts_with("listed\n0\n") && seen.contains("ignore-scripts=true"), "{seen}");
    assert!(!seen.contains("author"), "{seen}");
}

#[test]
fn a_step_can_only_download_and_never_holds_the_token() {
    let (project, registry) = project_with("true", &[PACKAGE]);
    let base = format!("{PRIVATE}/npm");
    registry.serve(&format!("{base}/a"), JSON, "listed\n");
    registry.serve(&format!("{base}/echo"), JSON, TOKEN);
    at_home(&project, ".npmrc", &npmrc("registry", &base, TOKEN));
    let publish = format!("curl -sS -X PUT -H 'authorization: Bearer mine' -d x {base}/a");
    let code = [
        format!("curl -sS {base}/a; {publish}; curl -sS {base}/-/npm/v1/tokens"),
        format!("curl -sS {PRIVATE}/admin; curl -sS {base}/a%2f..%2f..%2fadmin"),
        "grep -rsl 'registry-tok[e]n' /proc/[0-9]*/environ ~ /run /etc /tmp | sed 's/^/held in /'".into(),
        format!("curl -sS {base}/echo"),
    ];
    let seen = seen_inside(&project, &code.join("\n"));
    assert!(seen.starts_with("listed\n") && seen.ends_with("[masked registry login]"), "{seen}");
    assert_eq!(["is no download", "held in"].map(|text| seen.matches(text).count()), [2, 0], "{seen}");
    let calls = registry.calls();
    let seen: Vec<_> = calls.iter().map(|call| (&*call.method, call.login.is_some())).collect();
    assert_eq!(seen, [("GET", true), ("GET", false), ("GET", false), ("GET", true)]);

    // Only a step that is given the host by name may publish, with a token of its own.
    for (host, is_refused) in [("*", true), ("registry.invalid", false)] {
        let sandbox = json!({"default_allowed_domains": [host]});
        let settings = json!({"project": {"setup_command": "true"}, "runtime": {"sandbox": sandbox}});
        let seen = seen_inside(project.write("wave.yaml", &settings.to_string()), &publish);
        assert_eq!(seen.contains("is no download"), is_refused, "{seen}");
    }
    let last = registry.calls().pop().unwrap();
    assert_eq!((&*last.method, last.login.as_deref()), ("PUT", Some("Bearer mine")));
}

#[test]
fn a_committed_npmrc_gets_a_variable_or_a_private_address_only_with_consent() {
    let (mut project, registry) = project_with("true", &[PACKAGE]);
    project.set("NPM_TOKEN", TOKEN);
    registry.serve(&format!("{PRIVATE}/a"), JSON, "listed\n");
    project.write(".npmrc", &npmrc("registry", PRIVATE, "${NPM_TOKEN}"));
    project
        .pipeline(json!([{"id": "a", "script": "true"}]))
        .run()
        .exits(2)
        .says("wave allow registry:registry.invalid");
    project.wave(&["allow", "registry:registry.invalid"]).exits(0).says("carry the value of your $NPM_TOKEN");
    let seen = seen_inside(&project, &format!("curl -sS {PRIVATE}/a; echo $NPM_TOKEN"));
    assert_eq!(seen, "listed\nwavelock-holds-the-real-key\n");

    project.set("OTHER_TOKEN", "another-made-up-secret");
    project
        .write(".npmrc", &npmrc("registry", PRIVATE, "${OTHER_TOKEN}"))
        .run()
        .exits(2)
        .says("$OTHER_TOKEN");
    project
        .write(".npmrc", &format!("registry={}", registry.url))
        .run()
        .exits(2)
        .says("wave allow registry:127.0.0.1:");

    // A lockfile opens public hosts only.
    project
        .write(".npmrc", "")
        .write("yarn.lock", &format!("resolved \"{}/a\"\nresolved \"{STORE}/a\"", registry.url));
    registry.serve(&format!("{STORE}/a"), JSON, "stored\n");
    let seen =
        seen_inside(&project, &format!("curl -sS {STORE}/a; curl -sS --noproxy '' {}/a", registry.url));
    assert!(seen.starts_with("stored\n") && seen.contains("leads to the private address"), "{seen}");
    assert_eq!(registry.calls().len(), 2);
}

#[test]
fn uv_pip_cargo_and_go_use_the_users_mirrors() {
    let files = [
        ("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\n"),
        ("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\nseven = '1'\n"),
        ("src/lib.rs", ""),
        ("go.mod", "module app\n"),
    ];
    let (mut project, registry) = project_with("true", &files);
    let wheel = format!("{STORE}/seven-1-py3-none-any.whl");
    let contents = [
        ("seven-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: seven\nVersion: 1\n"),
        ("seven-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("seven-1.dist-info/RECORD", ""),
    ];
    registry.serve(&wheel, BYTES, pack(&project, ZIP, &contents));
    registry.serve(
        &format!("{PRIVATE}/simple/seven/"),
        "text/html",
        format!("<a href=\"{wheel}\">seven</a>"),
    );
    at_home(
        &project,
        ".config/uv/uv.toml",
        &format!("[[index]]\nurl = '{PRIVATE}/simple'\ndefault = true\n"),
    );
    project.set("PIP_INDEX_URL", &format!("https://me:{TOKEN}@registry.invalid/simple"));
    at_home(&project, ".netrc", &format!("machine registry.invalid\n login me\n password {TOKEN}\n"));

    let contents = [
        ("seven-1.0.0/Cargo.toml", "[package]\nname = 'seven'\nversion = '1.0.0'\n"),
        ("seven-1.0.0/src/lib.rs", ""),
    ];
    registry.serve(&format!("{PRIVATE}/crates/seven/1.0.0/download"), BYTES, pack(&project, TAR, &contents));
    let entry = json!({"name": "seven", "vers": "1.0.0", "deps": [], "features": {}, "cksum": project.sh("sha256sum ~/packed")[..64]});
    registry.serve(&format!("{PRIVATE}/index/se/ve/seven"), JSON, entry.to_string());
    let config = json!({"dl": format!("{PRIVATE}/crates"), "auth-required": true});
    registry.serve(&format!("{PRIVATE}/index/config.json"), JSON, config.to_string());
    let config =
        format!("source.crates-io.replace-with = 'ours'\nregistries.ours.index = 'sparse+{PRIVATE}/index/'");
    at_home(&project, ".cargo/config.toml", &config);
    at_home(&project, ".cargo/credentials.toml", &format!("[registries.ours]\ntoken = '{TOKEN}'"));

    let (module, source) =
        (format!("{PRIVATE}/go/acme.invalid/seven/@v/v1.0.0"), "module acme.invalid/seven\n");
    registry.serve(
        &format!("{module}.zip"),
        BYTES,
        pack(&project, ZIP, &[("acme.invalid/seven@v1.0.0/go.mod", source)]),
    );
    registry.serve(&format!("{module}.mod"), BYTES, source);
    registry.serve(&format!("{module}.info"), JSON, r#"{"Version": "v1.0.0"}"#);
    at_home(&project, ".config/go/env", &format!("GOPROXY={PRIVATE}/go,direct\nGOSUMDB=off\n"));

    let code = "uv add -q seven && pip download -q -d /tmp seven && cargo fetch -q \
                && go mod download acme.invalid/seven@v1.0.0 && echo fetched";
    assert_eq!(seen_inside(&project, code), "fetched\n");
    let lockfile = project.result("uv.lock");
    assert!(lockfile.contains(&wheel) && lockfile.contains(&format!("\"{PRIVATE}/simple\"")), "{lockfile}");
}

#[test]
fn the_tools_are_asked_for_their_defaults_once() {
    let files = [PACKAGE, ("pyproject.toml", ""), ("Cargo.toml", ""), ("go.mod", "")];
    let (project, _registry) = project_with("true", &files);
    project.pipeline(json!([{"id": "a", "script": "true"}])).run().exits(0);
    let memory = project.sh("echo ~/.cache/wavelock/*/*/tool-defaults.json");
    let known = std::fs::read_to_string(&memory).unwrap();
    // npm, pip, uv, Cargo and Go. Without the memory, the changed answers would be asked for again.
    assert!(known.matches("https://").count() >= 5, "{known}");
    let changed = known.replace("https://", "http://");
    std::fs::write(&memory, &changed).unwrap();
    project.run().exits(0);
    assert_eq!(std::fs::read_to_string(&memory).unwrap(), changed);
}
