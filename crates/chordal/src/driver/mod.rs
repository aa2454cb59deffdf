//! The real driver: it gives the protocol core sockets, a clock and a disk.

mod address;
mod batch_replies;
mod event_loop;
mod forwarding;
mod handler;
mod health_check;
mod life;
mod node_state;
mod refill;
mod replies;
mod seeds;
mod settings;
mod slow_requests;
mod trouble_log;

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio_util::sync::DropGuard;

use self::event_loop::{EventLoop, Inputs, Visitors};
use self::forwarding::Forwarding;
pub(crate) use self::handler::Handler;
use self::handler::Handling;
use self::health_check::HealthCheck;
pub(crate) use self::life::Life;
use self::node_state::{NodeConfig, NodeState};
pub(crate) use self::settings::Settings;
use crate::base::batch_call;
use crate::base::call::{self, Caller, Local};
use crate::base::clock::Clock;
use crate::base::open_files::OpenFiles;
use crate::base::shared_core::SharedCore;
use crate::base::tasks::Tasks;
use crate::net::{Credentials, Inbox, Links, Server, Transport};
use crate::{Error, IdArc};

/// The ways to a node that has been started.
#[derive(Debug)]
pub(crate) struct Started {
    pub address: Arc<str>,
    pub me: watch::Receiver<Credentials>,
    pub caller: Caller,
    pub transport: Transport,
    pub life: watch::Receiver<Life>,
    pub owned: watch::Receiver<Option<IdArc>>,
    pub running: DropGuard,
}

/// An `async fn` is compiled in the crate that awaits it, with all that it spawns. The box keeps the
/// node's code in this crate, so it is compiled once, and optimised whatever the caller's settings.
pub(crate) fn start(settings: Settings) -> BoxFuture<'static, Result<Started, Error>> {
    Box::pin(assemble(settings))
}

async fn assemble(mut settings: Settings) -> Result<Started, Error> {
    let listener = address::listen(&mut settings).await?;
    let Settings { transport, config, data, disk, has_own_thread, handler, .. } = settings;
    let (address, ring, copies) =
        (config.address.clone(), config.ring.clone(), config.copies as u32);
    let node_config = NodeConfig { config, data, clock: Clock::start() };
    let state = NodeState::start(node_config, disk, &transport).await?;
    let (introduction, me) =
        watch::channel(Credentials { peer: state.core.peer().clone(), ring, copies });

    let (tasks, files) = (Tasks::here(), OpenFiles::share_out());
    let files = if listener.socket().is_some() { files } else { OpenFiles::unlimited() };
    let core = SharedCore::new(state.node_config.clock);
    let (batches, batch_calls) = batch_call::channel();
    let (caller, calls) = call::channel(Some(Local { core: core.clone(), batches }));
    let ((control_inbox, control), (bulk_inbox, bulk)) = (Inbox::new(), Inbox::new());
    let (owned_sender, owned) = watch::channel(None);
    let (life_sender, life) = watch::channel(Life::Joining);
    let links = Links::new(
        transport.clone(),
        introduction,
        control_inbox.clone(),
        tasks.clone(),
        files.links,
    );
    let server = Server {
        transport: transport.clone(),
        me: me.clone(),
        caller: caller.clone(),
        control: control_inbox,
        bulk: bulk_inbox,
        tasks: tasks.clone(),
    };
    tasks.spawn(server.run(listener, files));

    let health_check = HealthCheck::new(transport.clone(), caller.clone(), files.visits);
    let handling = Arc::new(Handling::new(handler, tasks.clone()));
    core.listeners.add(Arc::<Handling>::downgrade(&handling));
    let forwarding =
        Forwarding::new(handling, transport.clone(), caller.clone(), files.forwards, tasks.clone());
    let event_loop = EventLoop::new(
        &state.node_config,
        core,
        links,
        Visitors { health_check, forwarding },
        tasks.clone(),
        life_sender,
        owned_sender,
    );
    let running = tasks.stop_on_drop();
    let protocol = event_loop.run(state, Inputs { control, bulk, calls, batches: batch_calls });
    if has_own_thread {
        spawn_thread(protocol)
            .map_err(|why| Error::unavailable(format!("cannot start a thread: {why}")))?;
    } else {
        tokio::spawn(protocol);
    }
    Ok(Started { address, me, caller, transport, life, owned, running })
}

/// The thread ends with the node. It has sockets only when a damaged node asks its peers.
fn spawn_thread(protocol: impl Future<Output = ()> + Send + 'static) -> io::Result<()> {
    let work = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        runtime.map(|runtime| runtime.block_on(protocol))
    };
    std::thread::Builder::new().name("chordal-core".into()).spawn(work).map(drop)
}
