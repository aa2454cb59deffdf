//! The connections of a port, as CLIENT and INFO show them. Ids mean something only on their own node.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use bytes::Bytes;
use chordal_commands::number;
use chordal_commands::redis::reply::{
    Answer, OK, Reply, at_least, count, error, integer, optional, syntax_error, unknown_subcommand,
    wrong_arity,
};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::token::{Grant, Tokens};

const MAX_NAME_BYTES: usize = 256;

#[derive(Default)]
pub struct Clients {
    all: Mutex<BTreeMap<u64, Arc<Client>>>,
    /// Ids count up from 1, so this is also the number of connections so far.
    pub last_id: AtomicU64,
}

pub struct Client {
    pub id: u64,
    /// Its own, and the one that it has connected to.
    pub addresses: [SocketAddr; 2],
    born_at: Instant,
    pub state: Mutex<State>,
    pub killed: Notify,
}

#[derive(Default)]
pub struct State {
    name: Option<Bytes>,
    /// The name and the version of its library.
    library: [Bytes; 2],
    pub grant: Option<Grant>,
    pub activity: Option<Activity>,
    /// Present while it is blocked. What is sent is its reply.
    pub unblock: Option<oneshot::Sender<Reply>>,
}

/// How a connection stood at its last command.
#[derive(Clone, Copy)]
pub struct Activity {
    pub at: Instant,
    pub command: &'static str,
    pub database: u8,
    pub is_resp3: bool,
    pub subscriptions: [usize; 3],
    /// The commands in its MULTI block, if it has begun one.
    pub queued: Option<usize>,
}

impl Clients {
    pub fn add(&self, addresses: [SocketAddr; 2]) -> Arc<Client> {
        let (id, (state, killed)) = (self.last_id.fetch_add(1, Relaxed) + 1, Default::default());
        let client = Arc::new(Client { id, addresses, born_at: Instant::now(), state, killed });
        self.all.lock().insert(id, client.clone());
        client
    }

    pub fn remove(&self, id: u64) {
        self.all.lock().remove(&id);
    }

    pub fn list(&self) -> Vec<Arc<Client>> {
        self.all.lock().values().cloned().collect()
    }

    /// Closes those that have rights which these tokens do not give them.
    pub fn revoke(&self, tokens: &Tokens) {
        let is_revoked = |client: &Arc<Client>| {
            client.state.lock().grant.as_ref().is_some_and(|it| !tokens.still_allow(it))
        };
        self.list().into_iter().filter(is_revoked).for_each(|it| self.kill(&it));
    }

    /// CLIENT. Sets `has_quit` if `me` has killed itself.
    pub fn run(
        &self,
        me: &Client,
        subcommand: &[u8],
        args: &[Bytes],
        has_quit: &mut bool,
    ) -> Answer {
        Ok(match (subcommand, args) {
            (b"id", []) => count(me.id),
            (b"getname", []) => optional(me.state.lock().name.clone()),
            (b"setname", [name]) => me.set_name(name)?,
            (b"setinfo", [what, text]) => {
                let place = usize::from(what.eq_ignore_ascii_case(b"lib-ver"));
                me.state.lock().library[place] =
                    if is_plain(text) { text.clone() } else { Bytes::new() };
                OK
            }
            (b"no-evict" | b"no-touch", [_]) => OK,
            (b"info", []) => Reply::Text(me.describe()),
            (b"list", _) => {
                Reply::Text(self.listed(args)?.iter().map(|it| it.describe()).collect())
            }
            (b"kill", [_, ..]) => {
                let doomed = self.doomed(me, args)?;
                *has_quit = doomed.iter().any(|it| it.id == me.id);
                doomed.iter().filter(|it| it.id != me.id).for_each(|it| self.kill(it));
                match (args, doomed.len()) {
                    ([_], 0) => error("No such client"),
                    ([_], _) => OK,
                    (_, killed) => count(killed),
                }
            }
            (b"unblock", [id, how @ ..]) if how.len() < 2 => self.unblock(id, how.first())?,
            (b"id" | b"getname" | b"setname" | b"setinfo" | b"info" | b"kill" | b"unblock", _) => {
                wrong_arity(&format!("client|{}", subcommand.escape_ascii()))
            }
            _ => unknown_subcommand("client", subcommand),
        })
    }

    fn listed(&self, args: &[Bytes]) -> Answer<Vec<Arc<Client>>> {
        let mut all = self.list();
        match args {
            [] => {}
            [option, kind] if option.eq_ignore_ascii_case(b"type") => keep_type(&mut all, kind)?,
            [option, ids @ ..] if option.eq_ignore_ascii_case(b"id") && !ids.is_empty() => {
                let ids = ids.iter().map(|it| number(it).ok_or_else(|| error("Invalid client ID")));
                let ids = ids.collect::<Answer<std::collections::BTreeSet<_>>>()?;
                all.retain(|it| ids.contains(&(it.id as i64)));
            }
            _ => return Err(syntax_error()),
        }
        Ok(all)
    }

    fn doomed(&self, me: &Client, args: &[Bytes]) -> Answer<Vec<Arc<Client>>> {
        let (mut all, mut spares_me) = (self.list(), args.len() > 1);
        let is_at = |client: &Client, place: usize, it: &[u8]| {
            client.addresses[place].to_string().as_bytes() == it
        };
        for filter in args.chunks(2) {
            match (&filter[0].to_ascii_lowercase()[..], &filter[1..]) {
                (_, []) if args.len() == 1 => all.retain(|it| is_at(it, 0, &args[0])),
                (b"id", [id]) => {
                    let id = at_least(1, id, "client-id should be greater than 0")?;
                    all.retain(|it| it.id == id)
                }
                (b"addr", [address]) => all.retain(|it| is_at(it, 0, address)),
                (b"laddr", [address]) => all.retain(|it| is_at(it, 1, address)),
                (b"type", [kind]) => keep_type(&mut all, kind)?,
                (b"user", [user]) if user == "default" => {}
                (b"user", [user]) => {
                    return Err(error(format_args!("No such user '{}'", user.escape_ascii())));
                }
                (b"skipme", [it]) if it.eq_ignore_ascii_case(b"yes") => spares_me = true,
                (b"skipme", [it]) if it.eq_ignore_ascii_case(b"no") => spares_me = false,
                _ => return Err(syntax_error()),
            }
        }
        all.retain(|it| !(spares_me && it.id == me.id));
        Ok(all)
    }

    fn kill(&self, client: &Client) {
        self.remove(client.id);
        client.killed.notify_one();
    }

    fn unblock(&self, id: &[u8], how: Option<&Bytes>) -> Answer {
        let reply = match how.map(|it| it.to_ascii_lowercase()).as_deref() {
            None | Some(b"timeout") => Reply::NilArray,
            Some(b"error") => Reply::Error("UNBLOCKED client unblocked via CLIENT UNBLOCK".into()),
            _ => return Err(error("CLIENT UNBLOCK reason should be TIMEOUT or ERROR")),
        };
        let client = self.all.lock().get(&(integer(id)? as u64)).cloned();
        let unblock = client.and_then(|it| it.state.lock().unblock.take());
        Ok(count(unblock.is_some_and(|it| it.send(reply).is_ok())))
    }
}

impl Client {
    pub fn set_name(&self, name: &Bytes) -> Answer {
        if !is_plain(name) {
            return Err(error(
                "Client names cannot contain spaces, newlines or special characters.",
            ));
        }
        self.state.lock().name = Some(name.clone()).filter(|name| !name.is_empty());
        Ok(OK)
    }

    pub fn is_blocked(&self) -> bool {
        self.state.lock().unblock.as_ref().is_some_and(|it| !it.is_closed())
    }

    pub fn is_subscriber(&self) -> bool {
        self.state.lock().activity.is_some_and(|it| it.subscriptions != [0; 3])
    }

    /// Its line in CLIENT LIST. Redis's buffers have no counterpart here, but clients' parsers expect their fields.
    fn describe(&self) -> String {
        let (is_blocked, is_subscriber, state) =
            (self.is_blocked(), self.is_subscriber(), self.state.lock());
        let Client { id, addresses: [address, local], born_at, .. } = self;
        let Activity { at, command, database, is_resp3, subscriptions: [sub, psub, ssub], queued } =
            state.activity.unwrap_or(Activity {
                at: *born_at,
                command: "NULL",
                database: 0,
                is_resp3: false,
                subscriptions: [0; 3],
                queued: None,
            });
        let flags = [(is_subscriber, 'P'), (queued.is_some(), 'x'), (is_blocked, 'b')];
        let flags = String::from_iter(
            flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)),
        );
        let [library, version] = state.library.each_ref().map(|it| String::from_utf8_lossy(it));
        format!(
            "id={id} addr={address} laddr={local} fd=-1 name={} age={} idle={} flags={} db={database} \
             sub={sub} psub={psub} ssub={ssub} multi={} qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 obl=0 oll=0 \
             omem=0 tot-mem=0 events=r cmd={command} user=default redir=-1 resp={} lib-name={library} lib-ver={version}\n",
            String::from_utf8_lossy(state.name.as_deref().unwrap_or_default()),
            born_at.elapsed().as_secs(),
            at.elapsed().as_secs(),
            if flags.is_empty() { "N" } else { &flags },
            queued.map_or(-1, |it| it as i64),
            2 + u8::from(is_resp3),
        )
    }
}

fn keep_type(clients: &mut Vec<Arc<Client>>, kind: &[u8]) -> Answer<()> {
    match &kind.to_ascii_lowercase()[..] {
        b"normal" => clients.retain(|it| !it.is_subscriber()),
        b"pubsub" => clients.retain(|it| it.is_subscriber()),
        b"master" | b"replica" | b"slave" => clients.clear(),
        _ => return Err(error(format_args!("Unknown client type '{}'", kind.escape_ascii()))),
    }
    Ok(())
}

fn is_plain(name: &[u8]) -> bool {
    name.len() <= MAX_NAME_BYTES && name.iter().all(u8::is_ascii_graphic)
}
