//! The core together with its disk: opening them, and starting over when the node is retired or damaged.
//! All of this but `start` blocks.

use std::fmt::Display;
use std::path::PathBuf;

use chordal_core::{Batch, Config, Fault, Node};

use super::refill;
use crate::base::clock::Clock;
use crate::disk::{self, Disk, KeyRange, Opened};
use crate::net::Transport;
use crate::{Error, ErrorKind, SyncPolicy};

/// Dropping it blocks until everything is written and the directory is unlocked. The core goes first.
pub(super) struct NodeState {
    pub core: Node,
    pub disk: Disk,
    pub node_config: NodeConfig,
}

#[derive(Clone)]
pub(super) struct NodeConfig {
    pub config: Config,
    pub data: Option<PathBuf>,
    pub clock: Clock,
}

impl NodeState {
    /// With damaged rows, it starts without them if its ring can refill it.
    pub async fn start(
        node_config: NodeConfig,
        settings: disk::Settings,
        transport: &Transport,
    ) -> Result<NodeState, Error> {
        let first_attempt = node_config.clone();
        let opened = blocking(move || NodeState::open(first_attempt, settings)).await;
        let (Err(error), Some(path)) = (&opened, node_config.data.clone()) else { return opened };
        if *error != disk::unreadable(&path, &disk::damaged())
            || !refill::ring_is_whole(transport, &node_config.config).await
        {
            return opened;
        }
        blocking(move || {
            let aside = Disk::set_aside_unopened(&path)?;
            log_starting_over(&node_config.config.address, refill::CAUSE, Some(aside));
            NodeState::open(node_config, settings)
        })
        .await
    }

    fn open(mut node_config: NodeConfig, settings: disk::Settings) -> Result<NodeState, Error> {
        let opened = match &node_config.data {
            Some(path) => Disk::open(path, settings)?,
            None => Disk::in_memory(&Batch::default()),
        };
        node_config.config.defers_syncs = settings.sync != SyncPolicy::Always;
        NodeState::assemble(node_config, opened)
    }

    /// Sets the node's rows aside, and starts it again with only `rows` and those that are `kept`.
    pub fn start_over(
        self,
        rows: Batch,
        kept: Option<KeyRange>,
        cause: &str,
    ) -> Result<NodeState, Error> {
        let me = self.core.peer().clone();
        let (opened, aside) = self.disk.set_aside(self.core.into_storage(), rows, kept)?;
        log_starting_over(&me, cause, aside);
        NodeState::assemble(self.node_config, opened)
    }

    fn assemble(node_config: NodeConfig, opened: Opened) -> Result<NodeState, Error> {
        let (has_disk, has_lost_writes) = (node_config.data.is_some(), opened.has_lost_writes);
        let config = Config { has_disk, has_lost_writes, ..node_config.config.clone() };
        let seed = getrandom::u64().map_err(Error::no_randomness)?;
        let core = Node::new(config, opened.storage, seed, node_config.clock.now())
            .map_err(|fault| node_config.explain(&fault))?;
        Ok(NodeState { core, disk: opened.disk, node_config })
    }
}

impl NodeConfig {
    pub fn explain(&self, fault: &Fault) -> Error {
        let path = self.data.clone().unwrap_or_default();
        match fault {
            Fault::Storage(why) => disk::unreadable(&path, why),
            Fault::ForeignData { .. } => disk::unusable(ErrorKind::Refused, &path, fault),
            Fault::IdTaken(_) => Error::refused(fault.to_string()),
        }
    }
}

fn log_starting_over(me: &impl Display, cause: &str, aside: Option<PathBuf>) {
    let fate = aside.map_or("had no disk to keep its data on".into(), |path| {
        format!("has set its data aside, for `chordal export --data {}`", path.display())
    });
    let fate = fate.replace(char::is_control, "?");
    tracing::warn!("{me} {cause}; it {fate}, and refills from its peers");
}

/// Runs `work` where it may block.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::new(ErrorKind::Storage, error.to_string()))?
}
