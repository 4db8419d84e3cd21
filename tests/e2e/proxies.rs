//! Debian's nginx and tinyproxy between the agent and the server.

use std::fs;
use std::net::TcpStream;
use std::process::Command;

use serde_json::Value;

use crate::diagnosis::assert_diagnosed;
use crate::support::agent::Agent;
use crate::support::certificate::{ALWAYS, Certificate};
use crate::support::namespace::{isolated, set_hosts};
use crate::support::process::Process;
use crate::support::rig::Rig;
use crate::support::sandbox::Sandbox;
use crate::support::wait_until;

const PASSES_THE_UPGRADE: &str =
    "proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;";
/// The password is `se.cr_et-1`: tinyproxy's file takes no other punctuation.
const PROXY: &str = "http://fleet%2Duser:se%2Ecr%5Fet%2D1@127.0.0.1:3128";

/// The sandbox behind nginx, as `https://meris.test`.
struct Site {
    sandbox: Sandbox,
    certificate: Certificate,
    rig: Rig,
}

impl Site {
    fn new() -> Self {
        set_hosts("127.0.0.1 meris.test\n");
        let (mut rig, certificate) = (Rig::new("https://meris.test"), Certificate::issued("meris.test", ALWAYS));
        rig.set("ca_file", certificate.root());
        Self { sandbox: Sandbox::start(), certificate, rig }
    }

    fn nginx(&self, directives: &str) -> Process {
        let (chain, key, upstream) = (self.certificate.chain(), self.certificate.key(), &self.sandbox.url);
        let config = format!(
            "daemon off; master_process off; pid {}; events {{}}
             http {{ access_log off; server {{
                 listen 127.0.0.1:443 ssl; ssl_certificate {chain}; ssl_certificate_key {key};
                 location / {{ proxy_pass {upstream}; {directives} }}
             }} }}",
            self.rig.path("nginx.pid").display()
        );
        self.serve(&["nginx", "-e", "stderr"], &config, 443)
    }

    fn tinyproxy(&self) -> Process {
        self.serve(&["tinyproxy", "-d"], "Listen 127.0.0.1\nPort 3128\nBasicAuth fleet-user se.cr_et-1\n", 3128)
    }

    fn serve(&self, command: &[&str], config: &str, port: u16) -> Process {
        let file = self.rig.path(command[0]);
        fs::write(&file, config).unwrap();
        let process = Process::start(Command::new(command[0]).args(&command[1..]).arg("-c").arg(file));
        wait_until(command[0], || TcpStream::connect(("127.0.0.1", port)).is_ok());
        process
    }

    /// Messages pass both ways on the device's `count`th connection.
    fn assert_in_session(&self, agent: &Agent, count: u64) {
        agent.wait_for_states(&["connected"]);
        self.sandbox.push("rig", "job", "");
        let device = self.sandbox.wait_for_device("rig", |device| device["jobs_declined"] == count);
        assert_eq!(device["connections"], count);
        assert_ne!(device["last_status"], Value::Null);
    }

    fn wait_for_outage(&self, agent: &Agent, cause: &str) {
        agent.wait_for_status(cause, |status| status["reasons"].to_string().contains(cause));
        assert_eq!((agent.get("/readyz").0, agent.get("/healthz").0), (503, 200));
    }
}

#[test]
#[ignore = "needs root, namespaces and nginx"]
fn pairs_through_nginx_and_outlives_its_restart() {
    isolated(|| {
        let site = Site::new();
        let mut nginx = site.nginx(PASSES_THE_UPGRADE);
        site.rig.pair(&site.sandbox);
        let agent = site.rig.start();
        site.assert_in_session(&agent, 1);

        nginx.stop();
        site.wait_for_outage(&agent, "cannot connect to meris.test");
        let _nginx = site.nginx(PASSES_THE_UPGRADE);
        site.assert_in_session(&agent, 2);
    });
}

#[test]
#[ignore = "needs root, namespaces, nginx and tinyproxy"]
fn pairs_itself_through_tinyproxy_and_outlives_its_restart() {
    isolated(|| {
        let mut site = Site::new();
        let (_nginx, tinyproxy) = (site.nginx(PASSES_THE_UPGRADE), site.tinyproxy());
        site.rig.variables.insert("HTTPS_PROXY", PROXY.into());
        site.rig.set("log.level", "trace").offer_codes(&site.sandbox, 1);
        let agent = site.rig.start();
        site.assert_in_session(&agent, 1);
        assert_eq!(tinyproxy.stdout().matches("CONNECT meris.test:443").count(), 2, "the pairing and the session");

        drop(tinyproxy);
        site.wait_for_outage(&agent, "cannot get through the proxy");
        let _tinyproxy = site.tinyproxy();
        site.assert_in_session(&agent, 2);

        let shown = ["doctor", "status", "check"].map(|command| site.rig.run(&[command]).exits(0).stdout()).concat();
        let shown = shown + &agent.stop();
        assert!(shown.contains("127.0.0.1:3128") && !shown.contains("se.cr") && !shown.contains("se%2E"), "{shown}");
    });
}

#[test]
#[ignore = "needs root, namespaces and nginx"]
fn no_proxy_exempts_only_the_hosts_that_it_names() {
    isolated(|| {
        let mut site = Site::new();
        let _nginx = site.nginx(PASSES_THE_UPGRADE);
        site.rig.variables.insert("HTTPS_PROXY", PROXY.into());
        let hosts = [("other.test", 1), ("is.test", 1), ("meris.test", 0), ("localhost, .test", 0), ("*", 0)];
        for (exempt, exit_code) in hosts {
            site.rig.variables.insert("NO_PROXY", exempt.into());
            let said = if exit_code == 0 { "paired rig" } else { "cannot get through the proxy" };
            site.rig.run(&["pair", "--force", &site.sandbox.code()]).exits(exit_code).says(&[said]);
        }
    });
}

#[test]
#[ignore = "needs root, namespaces, nginx and tinyproxy"]
fn a_proxy_that_is_down_or_refuses_the_password_is_diagnosed() {
    isolated(|| {
        let mut site = Site::new();
        let _nginx = site.nginx(PASSES_THE_UPGRADE);
        site.rig.pair(&site.sandbox);
        site.rig.variables.insert("HTTPS_PROXY", "http://fleet-user:wrong@127.0.0.1:3128".into());
        assert_diagnosed(&site.rig, "proxy", &["127.0.0.1:3128", "refused", "HTTPS_PROXY"]);
        let _tinyproxy = site.tinyproxy();
        assert_diagnosed(&site.rig, "proxy", &["127.0.0.1:3128", "credentials"]);
    });
}

#[test]
#[ignore = "needs root, namespaces and nginx"]
fn nginx_that_drops_the_upgrade_is_diagnosed() {
    isolated(|| {
        let site = Site::new();
        let _nginx = site.nginx("");
        site.rig.pair(&site.sandbox);
        assert_diagnosed(&site.rig, "upgrade", &["HTTP 426", "Upgrade and Connection headers"]);
    });
}
