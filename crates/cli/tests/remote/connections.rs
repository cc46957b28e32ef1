//! The development server has no TLS, so nginx stands before it, and asks for a certificate and a key.

use std::net::TcpStream;
use std::process::{Child, Stdio};

use wavelock_testkit::{Project, eventually};

use crate::fleet::with_server;
use crate::support::only;

const API_KEY: &str = "made-up-key-for-temporal";

const CERTIFICATES: &str = "cd ~
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    $new -subj /CN=authority -keyout ca.key -out ca.pem
    for name in server client; do
        $new -subj /CN=$name -keyout $name.key -out $name.pem -CA ca.pem -CAkey ca.key \
            -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost
    done";

struct Nginx(Child);

impl Drop for Nginx {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

fn guard(project: &Project) -> Nginx {
    project.sh(CERTIFICATES);
    let server = |port: u16, rule: &str| {
        format!(
            "server {{ listen 127.0.0.1:{port} ssl http2; ssl_certificate server.pem; ssl_certificate_key server.key;
                {rule} location / {{ grpc_pass grpc://127.0.0.1:7233; grpc_read_timeout 1h; }} }}"
        )
    };
    let places =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path .;"));
    let config = format!(
        "user root; daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {} {} {} }}",
        places.concat(),
        server(7001, "ssl_client_certificate ca.pem; ssl_verify_client on;"),
        server(7002, &format!("if ($http_authorization != 'Bearer {API_KEY}') {{ return 401; }}")),
    );
    project.write_at(&project.outside("home/nginx.conf"), &config);
    let mut nginx = project.command("/usr/sbin/nginx");
    nginx.arg("-p").arg(project.outside("home")).args(["-c", "nginx.conf", "-e", "nginx.log"]);
    let nginx = Nginx(nginx.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("nginx is installed"));
    eventually("nginx listens", || TcpStream::connect("127.0.0.1:7002").is_ok());
    nginx
}

#[test]
fn it_connects_with_a_certificate_or_a_key_as_temporals_tools_do() {
    with_server(|mut fleet| {
        let (_nginx, home) = (guard(&fleet.project), fleet.project.outside("home"));
        let file = |name: &str| home.join(name).display().to_string();
        fleet.hire("w1", &[], |machine| {
            machine.set("TEMPORAL_ADDRESS", "localhost:7001");
            machine.set("TEMPORAL_TLS_SERVER_CA_CERT_PATH", &file("ca.pem"));
            machine.set("TEMPORAL_TLS_CLIENT_CERT_PATH", &file("client.pem"));
            machine.wave(&["worker"]).exits(2).says("settings cannot be used");
            machine.set("TEMPORAL_TLS_CLIENT_KEY_PATH", &file("client.key"));
        });

        let refused = |project: &Project| {
            drop(
                project
                    .wave(&["run", "p", "--remote"])
                    .exits(2)
                    .says("cannot use Temporal at localhost:7002"),
            )
        };
        let profile = |key: &str, tls: &str| {
            format!(
                "[profile.default]\naddress = 'localhost:7002'\napi_key = '{key}'\n[profile.default.tls]\n{tls}"
            )
        };
        let (config, trusting) =
            (home.join("temporal.toml"), format!("server_ca_cert_path = '{}'", file("ca.pem")));
        fleet.project.set("TEMPORAL_CONFIG_FILE", &file("temporal.toml"));
        for wrong in [profile("another", &trusting), profile(API_KEY, "")] {
            fleet.project.write_at(&config, &wrong);
            refused(fleet.project.pipeline(only("true")));
        }
        fleet.project.write_at(&config, &profile(API_KEY, &trusting));
        fleet.run(only("echo two > notes.txt")).exits(0);
        assert_eq!(fleet.project.result("notes.txt"), "two");

        fleet.project.write("local.env", &format!("KEY={API_KEY}"));
        fleet.project.set("SOME_TOKEN", API_KEY);
        fleet.project.wave(&["run", "p", "--remote"]).exits(2).says("local.env");
        fleet.project.sh("rm local.env; git rev-parse HEAD > .git/shallow");
        fleet.project.wave(&["run", "p", "--remote"]).exits(2).says("--unshallow");
        fleet.project.sh("rm .git/shallow");
        fleet.project.git(&["remote", "remove", "wave-workers"]);
        fleet.run(only("true")).exits(2).says("git remote add wave-workers");
    })
}
