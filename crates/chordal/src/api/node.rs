//! A node that runs inside this program.

use tokio::sync::watch;

use crate::driver::{Life, Started};
use crate::{Error, Handle, Ownership, OwnershipChanges, Peer, Secret};

/// A running member of a ring. Dropping it stops the node in the background.
#[derive(Debug)]
pub struct Node(Started);

impl Node {
    /// The node's id and address. A new node's balanced id is final once it has [joined](Self::joined).
    pub fn peer(&self) -> Peer {
        self.0.me.borrow().peer.clone()
    }

    /// The address for others to join through or connect to.
    pub fn address(&self) -> &str {
        &self.0.address
    }

    /// Uses the ring through this node.
    pub fn handle(&self) -> Handle {
        Handle::new(self.0.caller.clone())
    }

    /// The keys that the node owns at present.
    pub fn ownership(&self) -> Ownership {
        Ownership { arc: *self.0.owned.borrow() }
    }

    /// The keys that it owns now, and after each change.
    pub fn ownership_changes(&self) -> OwnershipChanges {
        OwnershipChanges::new(self.0.owned.clone())
    }

    /// Replaces the node's [secret](crate::NodeBuilder::secret) while it runs, and closes the connections
    /// that were made with one that it no longer has. To change a ring's secret, give every node
    /// both, and then every node the new one alone.
    ///
    /// It is refused unless the node uses a secret already.
    pub fn set_secret(&self, secret: &Secret) -> Result<(), Error> {
        let without =
            || Error::refused("a node that uses no secret cannot be given one while it runs");
        self.0.transport.tls().ok_or_else(without)?.trust_only(secret)
    }

    /// Waits until the node has founded or joined a ring, for as long as that takes.
    /// Fails if the ring refuses it.
    pub fn joined(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        wait_for(self.0.life.clone(), |life| *life != Life::Joining)
    }

    /// Waits until the node stops by itself: because it has [left](Handle::leave), or with an error.
    pub fn stopped(&self) -> impl Future<Output = Result<(), Error>> + Send + use<> {
        wait_for(self.0.life.clone(), Life::is_over)
    }

    /// Stops a node that will be back, and waits until its tasks, threads, port and directory
    /// are all released. The writes that it has taken get up to 1.5 s to end.
    /// Returns the error that it had already stopped with, if there is one.
    pub async fn stop(self) -> Result<(), Error> {
        drop(self.0.running);
        wait_for(self.0.life, Life::is_over).await
    }

    pub(super) fn new(started: Started) -> Node {
        Node(started)
    }

    pub(crate) fn begin_stopping(&self) {
        self.0.running.token().cancel();
    }
}

async fn wait_for(
    mut life: watch::Receiver<Life>,
    stage: impl FnMut(&Life) -> bool,
) -> Result<(), Error> {
    match life.wait_for(stage).await.as_deref() {
        Ok(Life::Over(result)) => result.clone(),
        Ok(Life::Joining | Life::Joined) => Ok(()),
        Err(_) => Err(Error::unavailable("the node's task has ended")),
    }
}
