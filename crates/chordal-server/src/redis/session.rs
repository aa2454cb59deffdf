//! The commands about a connection, and what they leave set.

use std::sync::Arc;

use bytes::Bytes;
use chordal::serving::Presence;
use chordal::{Consistency, Handle};
use chordal_commands::redis::Command;
use chordal_commands::redis::reply::{
    Answer, OK, Reply, bulk, count, error, integer, syntax_error,
};

use super::glob::Glob;
use super::multi::Block;
use super::table::{self, Effect, Spec, catalogue};
use crate::front::{DATABASES, Front, LOADING};
use crate::metrics::Meter;

/// Clients choose their commands by it. This is the release whose replies ours are tested against.
const REDIS_VERSION: &str = "7.0.0";
const MAX_NAME_BYTES: usize = 256;
const NO_MULTI: &str = "a MULTI block needs atomicity, which the sets do not have; nothing in this block is applied, so use database 2, or a plain pipeline (in redis-py, transaction=False)";

pub struct Session {
    pub front: Arc<Front>,
    pub presence: Presence,
    /// The front's handle with another consistency, if the client has chosen one.
    own_ring: Option<Handle>,
    pub is_resp3: bool,
    pub is_authorised: bool,
    pub has_quit: bool,
    /// The ring's number for it, whatever this port calls it. 0 has the sets.
    pub database: u8,
    /// Present between MULTI and EXEC.
    pub block: Option<Block>,
    id: u64,
    name: Option<Bytes>,
    /// Of the commands that it has used.
    meters: Vec<(&'static str, Meter)>,
}

impl Session {
    pub fn new(front: Arc<Front>, id: u64, presence: Presence) -> Session {
        let is_authorised = front.token.borrow().is_none();
        Session {
            database: front.database(0),
            front,
            presence,
            own_ring: None,
            is_resp3: false,
            is_authorised,
            has_quit: false,
            block: None,
            id,
            name: None,
            meters: Vec::new(),
        }
    }

    pub fn ring(&self) -> Result<&Handle, Reply> {
        let ring = self.own_ring.as_ref().or_else(|| self.front.handle.get());
        ring.ok_or_else(|| Reply::Error(format!("LOADING {LOADING}")))
    }

    /// The command that `words` are, if it may run now.
    pub fn admit(&self, words: &[Bytes]) -> Result<&'static Spec, Reply> {
        let spec = table::find(words)?;
        if !self.is_authorised && !matches!(spec.name, "auth" | "hello" | "quit") {
            return Err(not_authorised());
        }
        if self.database > 0 && spec.effect != Effect::Session {
            return Err(error(format_args!(
                "{} is only for the sets, in database 0",
                spec.name.to_uppercase()
            )));
        }
        if self.block.is_some() && !matches!(spec.name, "exec" | "discard" | "quit") {
            return Err(match spec.name {
                _ if self.database == 0 => error(NO_MULTI),
                "multi" => error("MULTI calls can not be nested"),
                _ => error("Command not allowed inside a transaction"),
            });
        }
        // As in Redis, a client can set its connection up meanwhile, and PING tells when it is over.
        if spec.name == "ping" {
            self.ring()?;
        }
        Ok(spec)
    }

    /// Like [`Self::admit`], if `words` are a command about atomic keys, in a database of those.
    pub fn admit_atomic(&self, words: &[Bytes]) -> Option<Result<&'static Command, Reply>> {
        let command = Command::named(words.first().filter(|_| self.database > 0)?)?;
        Some(match (command.takes(words.len()), self.is_authorised) {
            (false, _) => Err(table::wrong_arity(command.name)),
            (_, false) => Err(not_authorised()),
            _ => Ok(command),
        })
    }

    /// Whether [`Self::admit`] would let any well-formed command about keys run.
    pub fn takes_data_commands(&self) -> bool {
        self.is_authorised && self.block.is_none()
    }

    pub fn meter(&mut self, name: &'static str) -> &Meter {
        let index = self.meters.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
            self.meters.push((name, self.front.metrics.meter("redis", name)));
            self.meters.len() - 1
        });
        &self.meters[index].1
    }

    pub async fn run(&mut self, name: &str, args: &[Bytes]) -> Answer {
        let subcommand = args
            .first()
            .filter(|it| it.len() < 32)
            .map(|it| it.to_ascii_lowercase())
            .unwrap_or_default();
        Ok(match (name, &subcommand[..], args) {
            ("ping", _, []) => Reply::Status("PONG"),
            ("ping" | "echo", _, [text]) => Reply::Bulk(text.clone()),
            ("ping", ..) => table::wrong_arity(name),
            ("hello", ..) => self.hello(args)?,
            ("auth", _, [token]) => self.authorise(b"default", token)?,
            ("auth", _, [user, token]) => self.authorise(user, token)?,
            ("quit", ..) => {
                self.has_quit = true;
                OK
            }
            ("select", _, [index]) => {
                let index = u8::try_from(integer(index)?).ok().filter(|it| *it < DATABASES);
                self.database = self.front.database(index.ok_or_else(|| error("DB index is out of range"))?);
                OK
            }
            ("readonly" | "readwrite", ..) => {
                self.own_ring = Some(self.ring()?.with_consistency(if name == "readonly" {
                    Consistency::One
                } else {
                    Consistency::Majority
                }));
                OK
            }
            // Clients expect a block to fail at its commands, and some break if it fails here.
            ("multi", ..) => {
                self.block = Some(Block::default());
                OK
            }
            ("exec" | "discard", ..) if self.block.take().is_none() => {
                error(format_args!("{} without MULTI", name.to_uppercase()))
            }
            ("exec", ..) => Reply::Error(
                "EXECABORT The sets have no transactions, so nothing of the block was applied; use database 2".into(),
            ),
            ("discard", ..) | ("client", b"setinfo", [_, _, _]) => OK,
            ("info", ..) => self.info().await?,
            ("client", b"id", [_]) => count(self.id),
            ("client", b"getname", [_]) => self.name.clone().map_or(Reply::Nil, Reply::Bulk),
            ("client", b"setname", [_, name]) => self.set_name(name)?,
            ("command", _, []) => Reply::Array(catalogue().map(|(_, it)| it).collect()),
            ("command", b"count", [_]) => count(catalogue().count()),
            ("command", b"docs", _) => error("COMMAND DOCS is not served"),
            ("command", b"info", [_, names @ ..]) => {
                let find = |name: &Bytes| {
                    catalogue().find(|(it, _)| name.eq_ignore_ascii_case(it.as_bytes()))
                };
                Reply::Array(
                    names
                        .iter()
                        .take(1024)
                        .map(|name| find(name).map_or(Reply::Nil, |(_, it)| it))
                        .collect(),
                )
            }
            ("config", b"get", [_, patterns @ ..]) if !patterns.is_empty() => {
                let on_disk = if self.front.data.is_some() { "yes" } else { "no" };
                let settings =
                    [("save", ""), ("appendonly", on_disk), ("databases", "16")].into_iter();
                let wanted = settings.filter(|(name, _)| {
                    patterns.iter().any(|it| {
                        it.len() <= MAX_NAME_BYTES
                            && Glob::new(&it.to_ascii_lowercase())
                                .matches(name.as_bytes())
                                .unwrap_or(false)
                    })
                });
                Reply::Map(wanted.map(|(name, value)| (name, bulk(value))).collect())
            }
            ("client" | "command" | "config", ..) => error(format_args!(
                "unknown subcommand or wrong number of arguments for '{}'",
                subcommand.escape_ascii()
            )),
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
                    self.set_name(name).map(|_| rest)?
                }
                _ => return Err(syntax_error()),
            };
        }
        if !self.is_authorised {
            return Err(Reply::Error(
                "NOAUTH HELLO needs AUTH default TOKEN, or an AUTH before it".into(),
            ));
        }
        self.is_resp3 = is_resp3;
        Ok(Reply::Map(vec![
            ("server", bulk("redis")),
            ("version", bulk(REDIS_VERSION)),
            ("proto", Reply::Integer(if is_resp3 { 3 } else { 2 })),
            ("id", count(self.id)),
            ("mode", bulk("standalone")),
            ("role", bulk("master")),
            ("modules", Reply::Array(Vec::new())),
        ]))
    }

    fn authorise(&mut self, user: &[u8], given: &[u8]) -> Answer {
        let token = self.front.token.borrow();
        let token = token
            .as_ref()
            .ok_or_else(|| error("AUTH was called, but the node has no --token-file"))?;
        if !(token.admits(given) && user == b"default") {
            return Err(Reply::Error(
                "WRONGPASS invalid username-password pair or user is disabled.".into(),
            ));
        }
        self.is_authorised = true;
        Ok(OK)
    }

    fn set_name(&mut self, name: &Bytes) -> Answer {
        if name.len() > MAX_NAME_BYTES || !name.iter().all(u8::is_ascii_graphic) {
            return Err(error(
                "Client names cannot contain spaces, newlines or special characters.",
            ));
        }
        self.name = Some(name.clone()).filter(|name| !name.is_empty());
        Ok(OK)
    }

    async fn info(&self) -> Answer {
        let (loading, node) = match self.ring() {
            Ok(ring) => {
                let status = ring.status().await?;
                let (id, ready, keys) = (status.node.id, u8::from(status.ready), status.keys);
                (0, format!("chordal_id:{id}\r\nchordal_ready:{ready}\r\nchordal_keys_held:{keys}"))
            }
            Err(_) => (1, "chordal_ready:0".into()),
        };
        let version = env!("CARGO_PKG_VERSION");
        Ok(Reply::Text(format!(
            "# Server\r\nredis_version:{REDIS_VERSION}\r\nredis_mode:standalone\r\n\r\n# Persistence\r\nloading:{loading}\r\n\r\n\
             # Replication\r\nrole:master\r\n\r\n# Cluster\r\ncluster_enabled:0\r\n\r\n\
             # Chordal\r\nchordal_version:{version}\r\n{node}\r\n"
        )))
    }
}

fn not_authorised() -> Reply {
    Reply::Error("NOAUTH Authentication required.".into())
}
