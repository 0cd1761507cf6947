//! Garage, a real S3 server, on loopback, with one bucket.

use std::net::TcpListener;
use std::process::Command;

use super::{Process, Project, eventually, repository};

pub const KEY_ID: &str = "GK0123456789abcdef01234567";
pub const SECRET_KEY: &str = "5ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2e75ec2";
const REGION: &str = "garage";
const BUCKET: &str = "papers";

pub struct Garage {
    server: Option<Process>,
    folder: Project,
    url: String,
}

impl Garage {
    pub fn new() -> Self {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [rpc, s3] = listeners.map(|listener| listener.local_addr().unwrap());
        let folder = Project::in_folder("garage");
        let config = format!(
            "metadata_dir = 'meta'\ndata_dir = 'data'\ndb_engine = 'sqlite'\nreplication_factor = 1\n\
             compression_level = 'none'\nrpc_bind_addr = '{rpc}'\nrpc_public_addr = '{rpc}'\n\
             rpc_secret = '{SECRET_KEY}'\n[s3_api]\ns3_region = '{REGION}'\napi_bind_addr = '{s3}'\n"
        );
        folder.write("garage.toml", &config);
        let mut garage = Self { server: None, folder, url: format!("http://{s3}") };
        garage.start();
        let node = garage.run("node id --quiet");
        garage.run(&format!("layout assign --zone here --capacity 1G {}", &node[..16]));
        garage.run("layout apply --version 1");
        garage.run(&format!("key import --yes {KEY_ID} {SECRET_KEY}"));
        garage.run(&format!("bucket create {BUCKET}"));
        garage.run(&format!("bucket allow --read --write {BUCKET} --key {KEY_ID}"));
        garage
    }

    pub fn start(&mut self) {
        let server = Process::spawn(&mut self.command("server"));
        eventually("Garage starts", || {
            assert!(server.is_running(), "{}", server.stderr());
            server.stderr().contains("S3 API server listening")
                && self.command("status").output().unwrap().status.success()
        });
        self.server = Some(server);
    }

    pub fn stop(&mut self) {
        self.server = None;
    }

    /// The secrets entry of `@lf/s3-files`, with no keys.
    pub fn entry(&self) -> serde_json::Value {
        serde_json::json!({
            "module": "@lf/s3-files", "endpoint": self.url, "region": REGION, "bucket": BUCKET,
            "prefix": "my app/files",
        })
    }

    /// Sends a signed request with curl, and returns the answer's body. `target` follows the bucket.
    #[track_caller]
    pub fn request(&self, method: &str, target: &str, body: &str) -> String {
        let mut curl = self.folder.program("curl");
        curl.args(["-sS", "--fail-with-body", "-X", method, "--data-binary", body])
            .args(["--aws-sigv4", &format!("aws:amz:{REGION}:s3")])
            .args(["--user", &format!("{KEY_ID}:{SECRET_KEY}")])
            .args(["-H", &format!("x-amz-content-sha256: {}", sha256(body))])
            .arg(format!("{}/{BUCKET}{target}", self.url));
        Process::spawn(&mut curl).wait().exits(0).stdout
    }

    /// The keys of the bucket's objects.
    pub fn keys(&self) -> Vec<String> {
        elements(&self.request("GET", "", ""), "Key")
    }

    /// The ids of the bucket's unfinished multipart uploads.
    pub fn uploads(&self) -> Vec<String> {
        elements(&self.request("GET", "?uploads=", ""), "UploadId")
    }

    #[track_caller]
    fn run(&self, args: &str) -> String {
        Process::spawn(&mut self.command(args)).wait().exits(0).stdout
    }

    fn command(&self, args: &str) -> Command {
        let mut command = self.folder.program(repository("target/ci-tools/garage/bin/garage"));
        command.args(["--config", "garage.toml"]).args(args.split(' '));
        command
    }
}

fn sha256(text: &str) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(text))
}

fn elements(xml: &str, name: &str) -> Vec<String> {
    let start = format!("<{name}>");
    xml.split(&start).skip(1).map(|rest| rest.split('<').next().unwrap().to_owned()).collect()
}
