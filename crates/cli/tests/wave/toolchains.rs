//! Real package managers, installed under the test's `HOME`, with nothing set up beyond `wave init`.

use std::path::{Path, PathBuf};

use serde_json::json;
use wavelock_testkit::Project;

use crate::evidence::{runners_dir, with_runners};
use crate::support::tested_by;

/// A project whose `PATH` has only these directories of `HOME` and the system's. `install` fills them.
fn with_toolchain(files: &[(&str, &str)], dirs: &[&str], install: &str) -> Project {
    let mut project = with_runners(files);
    let put = "put() { mkdir -p \"$(dirname \"$2\")\"; cp -al \"$1\" \"$2\" 2>/dev/null || { rm -rf \"$2\"; cp -a \"$1\" \"$2\"; }; }";
    project.sh(&format!("cd; {put}; runners='{}'; {install}", runners_dir().display()));
    let own = dirs.iter().map(|dir| project.outside("home").join(dir));
    let path = std::env::join_paths(own.chain([project.outside("bin"), "/usr/bin".into(), "/bin".into()]));
    project.set("PATH", path.unwrap().to_str().unwrap());
    project
}

/// The tests pass only once the library, in `source`, says `right`. Returns what they first printed.
fn mends(project: &Project, source: &str, more: &str) -> String {
    let code = format!(
        "({{{{ project.test_command }}}}) > /tmp/first 2>&1 && exit 9; cat /tmp/first; set -e
        sed -i s/wrong/right/ {source}; {{{{ project.test_command }}}} >&2; {more}"
    );
    let out = json!([{"name": "out", "source": "stdout"}]);
    let step = json!({"id": "a", "script": code, "output_artifacts": out, "handover": tested_by("{{ project.test_command }}")});
    project.pipeline(json!([step])).run().exits(0);
    let checks = project.events("check_ended");
    assert_eq!(checks.last().unwrap()["verdict"], "passed");
    assert!(project.changed().contains(&source.into()));
    project.artifact("a", "out")
}

fn initialised(project: &Project) -> &Project {
    project.wave(&["init"]).exits(0);
    project
}

fn on_path(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.exists());
    found.unwrap_or_else(|| panic!("{name} is not on PATH")).canonicalize().unwrap()
}

#[test]
fn cargo_from_rustup() {
    let manifest =
        |name| format!("[package]\nname = \"{name}\"\nedition = \"2021\"\n[lib]\ndoctest = false\n");
    let root =
        manifest("app") + "[dependencies]\nword = { path = \"word\" }\nsteady = { path = \"steady\" }\n";
    let test = "#[test] fn says() { std::net::TcpListener::bind(\"localhost:0\").unwrap(); assert_eq!(word::IT, \"right\"); }";
    let files = [
        ("Cargo.toml", &*root),
        ("src/lib.rs", test),
        ("word/Cargo.toml", &manifest("word")),
        ("word/src/lib.rs", "pub const IT: &str = \"wrong\";"),
        ("steady/Cargo.toml", &manifest("steady")),
        ("steady/src/lib.rs", ""),
    ];
    let install = format!(
        "for part in bin lib; do put '{}'/$part .rustup/toolchains/mine/$part; done
        printf 'version = \"12\"\\ndefault_toolchain = \"mine\"\\n' > .rustup/settings.toml
        put '{}' .cargo/bin/rustup; for tool in cargo rustc rustdoc; do ln -s rustup .cargo/bin/$tool; done",
        Path::new(env!("CARGO")).ancestors().nth(2).unwrap().display(),
        on_path("rustup").display()
    );
    let project = with_toolchain(&files, &[".cargo/bin"], &install);
    project.sh("cargo generate-lockfile --offline");
    let first = mends(initialised(&project), "word/src/lib.rs", "cargo clean; test ! -e target");
    assert!(first.contains("1 failed") && !first.contains("Compiling"), "{first}");
    assert_eq!(project.changed(), ["word/src/lib.rs"]);
}

const NODE_TEST: &str = "require('node:test')('says', (_, done) => {
    require('assert').equal(require('word'), 'right');
    require('assert').match(process.execPath, /\\.nvm/);
    const server = require('net').createServer().listen(0, 'localhost', () => server.close(done));
});";

fn with_nvm(root: &str, dependency: &str) -> Project {
    let app =
        json!({"name": "app", "scripts": {"test": "node --test"}, "dependencies": {"word": dependency}});
    let files = [
        ("package.json", root),
        ("packages/app/package.json", &app.to_string()),
        ("packages/app/a.test.js", NODE_TEST),
        ("packages/word/package.json", r#"{"name": "word", "version": "1.0.0"}"#),
        ("packages/word/index.js", "module.exports = 'wrong';"),
    ];
    let install = format!(
        "n=.nvm/versions/node/v20; put '{}' $n/bin/node; put '{}' $n/lib/node_modules/npm
        put \"$runners/node_modules/pnpm\" $n/lib/node_modules/pnpm
        ln -s ../lib/node_modules/npm/bin/npm-cli.js $n/bin/npm; ln -s ../lib/node_modules/pnpm/bin/pnpm.cjs $n/bin/pnpm",
        on_path("node").display(),
        on_path("npm").ancestors().nth(2).unwrap().display()
    );
    let project = with_toolchain(&files, &[".nvm/versions/node/v20/bin"], &install);
    project.write(".npmrc", "offline=true\nupdate-notifier=false\n");
    project
}

#[test]
fn an_npm_workspace_from_nvm() {
    let project = with_nvm(r#"{"workspaces": ["packages/*"]}"#, "*");
    let first =
        mends(initialised(&project), "packages/word/index.js", "rm -rf node_modules; test ! -e node_modules");
    assert!(first.contains("fail 1") && first.contains("wrong"), "{first}");
    assert_eq!(project.changed(), ["packages/word/index.js"]);
}

#[test]
fn a_pnpm_workspace_to_which_a_step_adds_a_dependency() {
    let project = with_nvm("{}", "workspace:*");
    project.write("pnpm-workspace.yaml", "packages: [packages/*]\n").write(".gitignore", "node_modules\n");
    project.sh("mkdir -p ../package; for v in 1 2; do echo '{\"name\": \"extra\", \"version\": \"'$v'.0.0\"}' > ../package/package.json
        tar -C .. -czf extra-$v.tgz package; done; pnpm add -w ./extra-1.tgz");
    // The check passes only if it is given the new version.
    let upgrade = "pnpm add -w ./extra-2.tgz >&2
        echo \"require('assert').equal(require('extra/package.json').version, '2.0.0');\" > packages/app/b.test.js";
    let first = mends(initialised(&project), "packages/word/index.js", upgrade);
    assert!(first.contains("fail 1") && first.contains("wrong"), "{first}");
    assert_eq!(
        project.changed(),
        ["package.json", "packages/app/b.test.js", "packages/word/index.js", "pnpm-lock.yaml"]
    );
}

/// Builds an editable wheel with nothing to download.
const BACKEND: &str = "import os, zipfile
def build_editable(directory, *_, **__):
    with zipfile.ZipFile(directory + '/word-1-py3-none-any.whl', 'w') as wheel:
        wheel.writestr('word.pth', os.path.abspath('src'))
        wheel.writestr('word-1.dist-info/METADATA', 'Metadata-Version: 2.1\\nName: word\\nVersion: 1\\n')
        wheel.writestr('word-1.dist-info/WHEEL', 'Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n')
        wheel.writestr('word-1.dist-info/RECORD', '')
    return 'word-1-py3-none-any.whl'
build_wheel = None
";

/// `prefix` is shell code for the directory that is to hold Python.
fn with_python(prefix: &str, dir: &str, install: &str) -> Project {
    let files = [
        (
            "pyproject.toml",
            "[project]\nname = 'word'\nversion = '1'\n[tool.uv]\npython-preference = 'only-managed'\noffline = true
            [build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
        ),
        ("backend.py", BACKEND),
        ("src/word.py", "IT = 'wrong'\n"),
        (
            "tests/test_word.py",
            "import os, socket, sys, unittest, word\nclass T(unittest.TestCase):\n  def test_says(self):
            socket.create_server(('localhost', 0)).close()
            assert sys.base_prefix.startswith(os.environ['HOME'])
            self.assertEqual(word.IT, 'right')\n",
        ),
    ];
    let install = format!(
        "ask() {{ /usr/bin/python3 -c \"import os, platform; print($1)\"; }}; p={prefix}; lib=$(ask 'os.path.dirname(os.__file__)')
        put $(readlink -f /usr/bin/python3) $p/bin/${{lib##*/}}; ln -s ${{lib##*/}} $p/bin/python3; put $lib $p/lib/${{lib##*/}}; {install}"
    );
    with_toolchain(&files, &[dir], &install)
}

#[test]
fn a_virtual_environment_from_pyenv() {
    let shim = "mkdir .pyenv/shims; echo '#!/bin/sh\nexec ~/.pyenv/versions/3/bin/python3 \"$@\"' > .pyenv/shims/python3; chmod +x .pyenv/shims/*";
    let project = with_python(".pyenv/versions/3", ".pyenv/shims", shim);
    let first = mends(initialised(&project), "src/word.py", "");
    assert!(first.contains("'wrong' != 'right'"), "{first}");
    assert_eq!(project.changed(), ["src/word.py"]);

    let mount = json!({"mount": [{"source": "./", "target": "/project", "mode": "readwrite"}]});
    let code = "set -e; cd /project; sed -i s/wrong/right/ src/word.py; {{ project.test_command }}";
    project.pipeline(json!([{"id": "a", "script": code, "workspace": mount}])).run().exits(0);
}

#[test]
fn uv_with_a_python_that_it_manages() {
    let prefix = ".local/share/uv/python/cpython-$(ask 'platform.python_version()')-linux-$(uname -m)-gnu";
    let project = with_python(prefix, ".local/bin", "put \"$runners/python/bin/uv\" .local/bin/uv");
    project.sh("uv lock");
    let first = mends(initialised(&project), "src/word.py", "");
    assert!(first.contains("'wrong' != 'right'") && !first.contains("Installed"), "{first}");
    assert_eq!(project.changed(), ["src/word.py"]);
}

#[test]
fn go_from_the_sdk_directory() {
    let files = [
        (
            "go.mod",
            "module app\ngo 1.21\nrequire example.invalid/word v0.0.0\nreplace example.invalid/word => ./word\n",
        ),
        (
            "a_test.go",
            "package app\nimport (\"testing\"; \"example.invalid/word\")\nfunc TestSays(t *testing.T) { if word.It != \"right\" { t.Fatal(word.It) } }\n",
        ),
        ("word/go.mod", "module example.invalid/word\n"),
        ("word/word.go", "package word\nconst It = \"wrong\"\n"),
    ];
    let install = "root=$(go env GOROOT); for part in bin pkg src lib VERSION; do put $(readlink -f $root/$part) sdk/go1/$part; done
        printf 'CGO_ENABLED=0\\nGOFLAGS=-vet=off\\n' > sdk/go1/go.env; put \"$runners/go/lib/cache\" sdk/go1/cache
        mkdir -p go/bin; echo '#!/bin/sh\nexec ~/sdk/go1/bin/go \"$@\"' > go/bin/go; chmod +x go/bin/go";
    let project = with_toolchain(&files, &["go/bin"], install);
    // Only to spare this test the compiling of Go's standard library.
    let seeded = "mkdir -p ~/.cache; cp -r ~/sdk/go1/cache ~/.cache/go-build; go mod download";
    project.write("wave.yaml", &initialised(&project).read("wave.yaml").replace("go mod download", seeded));
    let first = mends(&project, "word/word.go", "");
    assert!(first.contains("a_test.go:3: wrong"), "{first}");
    assert_eq!(project.changed(), ["word/word.go"]);
}
