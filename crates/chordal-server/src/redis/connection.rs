//! The commands that every database has: those about a connection, the node, or the whole ring.

use std::time::{SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use chordal::Consistency;
use chordal::serving::can_listen;
use chordal_commands::redis::glob::Glob;
use chordal_commands::redis::reply::{
    Answer, OK, Reply, bulk, count, error, fields, integer, syntax_error, unknown_subcommand,
    values, wrong_arity,
};

use super::block::Block;
use super::info::{self, REDIS_VERSION};
use super::notices::{Kind, Publication};
use super::session::Session;
use super::table::catalogue;
use super::{data, databases, multi, sentinel, subscriptions};
use crate::front::DATABASES;
use crate::token::Rights;

const MAX_PATTERN_BYTES: usize = 256;

impl Session {
    /// `words` are as many as the command's arity says.
    pub async fn run(&mut self, name: &str, words: &[Bytes]) -> Answer {
        let (args, rest) = (&words[1..], words.get(2..).unwrap_or_default());
        let subcommand =
            args.first().map(|it| it[..it.len().min(32)].to_ascii_lowercase()).unwrap_or_default();
        Ok(match (name, args) {
            ("ping", [] | [_]) if self.is_only_subscriber() => {
                values(["pong".into(), args.first().cloned().unwrap_or_default()])
            }
            ("ping", []) => Reply::Status("PONG"),
            ("ping" | "echo", [text]) => Reply::Bulk(text.clone()),
            ("ping", _) => wrong_arity(name),
            ("hello", _) => self.hello(args)?,
            ("auth", [token]) => self.authorise(b"default", token)?,
            ("auth", [user, token]) => self.authorise(user, token)?,
            ("quit", _) => {
                self.has_quit = true;
                OK
            }
            ("reset", _) => self.reset()?,
            ("select", [index]) => {
                let index = u8::try_from(integer(index)?).ok().filter(|it| *it < DATABASES);
                self.database =
                    self.front.database(index.ok_or_else(|| error("DB index is out of range"))?);
                OK
            }
            ("readonly" | "readwrite", _) => {
                let consistency =
                    if name == "readonly" { Consistency::One } else { Consistency::Majority };
                self.own_ring = Some(self.ring()?.with_consistency(consistency));
                OK
            }

            ("multi", _) if self.block.is_some() => error("MULTI calls can not be nested"),
            // Clients expect a block on the sets to fail at its commands, and some break if it fails here.
            ("multi", _) => {
                self.block = Some(Block::default());
                OK
            }
            ("exec" | "discard", _) => match self.block.take() {
                None => error(format_args!("{} without MULTI", name.to_uppercase())),
                Some(block) if name == "exec" => Box::pin(multi::exec(self, block)).await?,
                Some(_) => multi::unwatch(self),
            },
            ("watch", keys) => multi::watch(self, keys).await?,
            ("unwatch", _) => multi::unwatch(self),
            ("script", _) => {
                self.port.scripts.run(self.ring()?, self.may_write(), &subcommand, rest).await?
            }
            ("flushall", _) => self.flush_all(args).await?,

            ("publish" | "spublish", _) => {
                let counts =
                    subscriptions::publish(self.ring()?, Vec::from_iter(Publication::of(words)))
                        .await?;
                count(counts.into_iter().sum::<i64>())
            }
            ("pubsub", _) => subscriptions::survey(self.ring()?, &subcommand, rest).await?,
            _ if let Some(prefix) = name.strip_suffix("subscribe") => {
                self.subscribe(prefix, args)?
            }

            ("info", _) => info::run(self, args).await?,
            ("client", _) => {
                self.port.clients.run(&self.client, &subcommand, rest, &mut self.has_quit)?
            }
            ("sentinel", _) => sentinel::run(self, &subcommand, rest).await?,
            ("role", _) => Reply::Array(vec![bulk("master"), count(0), Reply::Array(Vec::new())]),
            // A write that has been answered is on a majority.
            ("wait", [replicas, timeout]) => {
                integer(replicas).and(integer(timeout))?;
                let status = self.ring()?.status().await?;
                count(status.copies.min(1 + status.successors.len()) / 2)
            }
            ("time", _) => {
                let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                values([now.as_secs(), now.subsec_micros().into()].map(|it| it.to_string().into()))
            }
            ("cluster", _) => error("This instance has cluster support disabled"),
            ("command", []) => Reply::Array(catalogue().map(|(_, it)| it).collect()),
            ("command", _) => describe_commands(&subcommand, rest),
            ("config", _) => self.config(&subcommand, rest),
            _ => syntax_error(),
        })
    }

    fn hello(&mut self, args: &[Bytes]) -> Answer {
        let (is_resp3, mut options) = match args {
            [] => (self.is_resp3, args),
            [version, options @ ..] if matches!(integer(version)?, 2 | 3) => {
                (version == "3", options)
            }
            _ => return Err(Reply::Error("NOPROTO unsupported protocol version".into())),
        };
        while !options.is_empty() {
            options = match options {
                [option, user, token, rest @ ..] if option.eq_ignore_ascii_case(b"auth") => {
                    self.authorise(user, token).map(|_| rest)?
                }
                [option, name, rest @ ..] if option.eq_ignore_ascii_case(b"setname") => {
                    self.client.set_name(name).map(|_| rest)?
                }
                _ => return Err(syntax_error()),
            };
        }
        if self.rights.is_none() {
            return Err(Reply::Error(
                "NOAUTH HELLO needs AUTH default TOKEN, or an AUTH before it".into(),
            ));
        }
        self.is_resp3 = is_resp3;
        Ok(fields([
            ("server", bulk("redis")),
            ("version", bulk(REDIS_VERSION)),
            ("proto", Reply::Integer(if is_resp3 { 3 } else { 2 })),
            ("id", count(self.client.id)),
            ("mode", bulk("standalone")),
            ("role", bulk("master")),
            ("modules", Reply::Array(Vec::new())),
        ]))
    }

    fn authorise(&mut self, user: &[u8], given: &[u8]) -> Answer {
        // A reload waits for this borrow, and so finds the grant.
        let tokens = self.front.tokens.borrow();
        let tokens = tokens
            .as_ref()
            .ok_or_else(|| error("AUTH was called, but the node has no --token-file"))?;
        let grant = tokens.grant(given).filter(|_| user == b"default").ok_or_else(|| {
            Reply::Error("WRONGPASS invalid username-password pair or user is disabled.".into())
        })?;
        // What it has queued or subscribed to was allowed by the token before.
        if self.rights > Some(grant.rights)
            && (self.block.is_some() || !self.subscriptions.is_empty())
        {
            return Err(error(
                "a token with fewer rights cannot take over a block or a subscription",
            ));
        }
        self.rights = Some(grant.rights);
        self.client.state.lock().grant = Some(grant);
        Ok(OK)
    }

    fn reset(&mut self) -> Answer {
        self.subscriptions.clear(&self.port.hub);
        multi::unwatch(self);
        (self.block, self.own_ring, self.is_resp3) = (None, None, false);
        (self.database, self.rights) =
            (self.front.database(0), self.front.tokens.borrow().is_none().then_some(Rights::Full));
        self.client.state.lock().grant = None;
        self.client.set_name(&Bytes::new()).map(|_| Reply::Status("RESET"))
    }

    /// `prefix` is what the command's name has before `subscribe`.
    fn subscribe(&mut self, prefix: &str, names: &[Bytes]) -> Answer {
        if !can_listen(self.ring()?) {
            return Err(error("this port has no node of its own, so it hears no messages"));
        }
        let (prefix, ends) = prefix.strip_suffix("un").map_or((prefix, false), |it| (it, true));
        let (kind, place) =
            (Kind::of(prefix.as_bytes()).ok_or_else(syntax_error)?, (&self.port.hub, &self.client));
        match ends {
            true => Ok(self.subscriptions.unsubscribe(place, kind, names, self.is_resp3)),
            false => self.subscriptions.subscribe(place, kind, names, self.is_resp3),
        }
    }

    async fn flush_all(&self, args: &[Bytes]) -> Answer {
        chordal_commands::redis::check_flush(args)?;
        let ring = self.ring()?;
        self.presence.admit(true).await?;
        // A node that has just joined may not have heard of them yet.
        let has_atomic_keys =
            ring.status().await?.atomic.space.is_some() || !ring.survey().await?.groups.is_empty();
        for database in (1..DATABASES).filter(|_| has_atomic_keys) {
            databases::flush(ring, database).await?;
        }
        data::flush(ring, &self.presence).await
    }

    fn config(&self, subcommand: &[u8], patterns: &[Bytes]) -> Reply {
        let settings = [
            ("save", ""),
            ("appendonly", if self.front.data.is_some() { "yes" } else { "no" }),
            ("databases", "16"),
            ("maxmemory", "0"),
            ("maxmemory-policy", "noeviction"),
            ("notify-keyspace-events", ""),
            ("timeout", "0"),
        ];
        let matches = |pattern: &Bytes, name: &str| {
            pattern.len() <= MAX_PATTERN_BYTES
                && Glob::new(&pattern.to_ascii_lowercase())
                    .matches(name.as_bytes())
                    .unwrap_or(false)
        };
        let wanted =
            settings.into_iter().filter(|(name, _)| patterns.iter().any(|it| matches(it, name)));
        match (subcommand, patterns) {
            (b"get", []) => wrong_arity("config|get"),
            (b"get", _) => fields(wanted.map(|(name, value)| (name, bulk(value)))),
            (b"set" | b"rewrite" | b"resetstat", _) => {
                error("only CONFIG GET is offered; a node is set up by its flags")
            }
            _ => unknown_subcommand("config", subcommand),
        }
    }
}

fn describe_commands(subcommand: &[u8], names: &[Bytes]) -> Reply {
    let find = |name: &Bytes| catalogue().find(|(it, _)| name.eq_ignore_ascii_case(it.as_bytes()));
    match (subcommand, names) {
        (b"count", []) => count(catalogue().count()),
        (b"list", []) => values(catalogue().map(|(name, _)| name.into())),
        (b"docs", _) => error("COMMAND DOCS is not served"),
        (b"info", _) => Reply::Array(
            names.iter().take(1024).map(|it| find(it).map_or(Reply::Nil, |(_, it)| it)).collect(),
        ),
        _ => unknown_subcommand("command", subcommand),
    }
}
