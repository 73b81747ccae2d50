//! `outfitter agent`, as a process on loopback.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{Command, ControlPlane, Process, Scratch};

pub struct Agent {
    process: Mutex<Option<Process>>,
    binary: PathBuf,
    arguments: String,
    /// As `outfitter join` has printed it.
    pub hub_kubeconfig: String,
    home: Scratch,
}

impl Agent {
    /// Joins the cluster that `kubeconfig` leads to, with the label `name`, and starts its agent.
    pub fn join(hub: &ControlPlane, binary: &Path, (namespace, name): (&str, &str), kubeconfig: &str) -> Self {
        let manifest =
            hub.run(binary, &format!("join {name} -n {namespace} --agent --image none --label name={name}")).ok();
        let objects: Vec<Value> = serde_saphyr::from_multiple(&manifest).unwrap();
        let encoded = objects.iter().find_map(|object| object["data"]["kubeconfig"].as_str()).unwrap();
        let hub_kubeconfig = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
        Self::start(binary, (namespace, name), &hub_kubeconfig, kubeconfig)
    }

    pub fn start(binary: &Path, (namespace, name): (&str, &str), hub_kubeconfig: &str, kubeconfig: &str) -> Self {
        let home = Scratch::new("agent");
        home.write("hub", hub_kubeconfig);
        home.write("cluster", kubeconfig);
        let agent = Self {
            process: Mutex::default(),
            binary: std::path::absolute(binary).unwrap(),
            arguments: format!("agent --hub-kubeconfig hub --kubeconfig cluster --cluster {name} -n {namespace}"),
            hub_kubeconfig: hub_kubeconfig.into(),
            home,
        };
        agent.restart();
        agent
    }

    pub fn kill(&self) {
        self.process.lock().take();
    }

    pub fn restart(&self) {
        self.kill();
        *self.process.lock() = Some(Command::isolated(&self.binary, self.home.path()).args(&self.arguments).spawn());
    }

    /// Of the current run.
    pub fn log(&self) -> String {
        self.process.lock().as_ref().map(Process::output).unwrap_or_default()
    }

    pub(crate) fn process_id(&self) -> u32 {
        self.process.lock().as_ref().expect("the agent does not run").id()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if let (true, Some(process)) = (std::thread::panicking(), self.process.get_mut()) {
            eprintln!("--- the end of an agent's log\n{}", process.tail());
        }
    }
}
