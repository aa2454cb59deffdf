//! The commands that a script calls.

use mlua::{Lua, MultiValue, Value};
use smallvec::SmallVec;

use super::conversions::{Resp3, to_value};
use super::meter::{self, TOO_MUCH};
use crate::redis::check_channel;
use crate::redis::database::{Args, Database, is};
use crate::redis::floats;
use crate::redis::reply::{Answer, Reply, bulk, count, error};
use crate::redis::spec::{Command, Keys};
use crate::{MAX_VALUE_BYTES, tag_of, words};

pub(super) struct Caller<'a, 'v> {
    pub database: &'a mut Database<'v>,
    /// That of the script's first key.
    pub tag: Option<&'a [u8]>,
    pub may_write: bool,
}

impl Caller<'_, '_> {
    /// Returns the reply, and whether it is an error.
    pub fn call(&mut self, lua: &Lua, words: MultiValue) -> mlua::Result<(Value, bool)> {
        // Lua's strings are let go of one by one, since only a few thousand can be held at once.
        let (mut bytes, mut ends) = (Vec::new(), SmallVec::<[_; 8]>::from_slice(&[0]));
        let mut add = |word: Value| {
            match word {
                Value::String(text) => bytes.extend_from_slice(&text.as_bytes()),
                Value::Integer(number) => bytes.extend(floats::text(number as f64).bytes()),
                Value::Number(number) => bytes.extend(floats::text(number).bytes()),
                _ => return false,
            }
            ends.push(bytes.len());
            bytes.len() <= 2 * MAX_VALUE_BYTES
        };
        let (Ok(reply) | Err(reply)) = match words.into_iter().all(&mut add) {
            true => self.run(&SmallVec::<[_; 8]>::from_iter(
                ends.windows(2).map(|it| &bytes[it[0]..it[1]]),
            )),
            false if bytes.len() > 2 * MAX_VALUE_BYTES => return Err(meter::stop(lua, TOO_MUCH)),
            false => Err(error("Lua redis lib command arguments must be strings or integers")),
        };
        let is_resp3 = lua.app_data_ref().is_some_and(|it: mlua::AppDataRef<Resp3>| it.0);
        if !self.database.pager.spend(0) {
            return Err(meter::stop(lua, TOO_MUCH));
        }
        meter::check(lua)?;
        Ok((to_value(lua, &reply, is_resp3)?, reply.is_error()))
    }

    fn run(&mut self, words: Args) -> Answer {
        let no_words = || error("Please specify at least one argument for this redis lib call");
        let (name, args) = words.split_first().ok_or_else(no_words)?;
        self.database.pager.spend(args.iter().map(|it| it.len()).sum());
        let Some(command) = Command::named(name) else { return self.run_keyless(words) };
        if !command.takes(words.len()) {
            return Err(wrong_arity());
        } else if command.is_script() {
            return Err(not_allowed());
        } else if command.is_write() && !self.may_write {
            return Err(read_only());
        } else if command.keys == Keys::Every {
            self.database.require_one_tag("a listing in a script")?;
        } else if !self.database.is_one_tag()
            && command.keys.of(args).any(|it| Some(tag_of(it)) != self.tag)
        {
            self.database.require_one_tag("a key without the {tag} of the script's first key")?;
        }
        command.run_on(self.database, args)
    }

    fn run_keyless(&mut self, words: Args) -> Answer {
        const REFUSED: &str = "multi exec discard watch unwatch subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe auth hello quit reset client config script select flushall info";
        let known =
            ["ping", "echo", "time", "publish", "spublish"].into_iter().find(|it| is(words[0], it));
        match (known, &words[1..]) {
            (Some("ping"), []) => Ok(Reply::Status("PONG")),
            (Some("ping" | "echo"), [text]) => Ok(bulk(text)),
            (Some("time"), []) => {
                let ms = self.database.view().now().wall_ms;
                Ok(Reply::Array(
                    [ms / 1000, ms % 1000 * 1000].map(|it| bulk(it.to_string())).into(),
                ))
            }
            (Some("publish" | "spublish"), _) if !self.may_write => Err(read_only()),
            // It goes out once the script's effects are committed, so nobody has received it yet.
            (Some("publish" | "spublish"), [channel, _]) => {
                check_channel(channel)?;
                let mut publication = Vec::new();
                words::put(&mut publication, words);
                self.database.publications.push(publication);
                Ok(count(0))
            }
            (Some(_), _) => Err(wrong_arity()),
            _ if REFUSED.split(' ').any(|it| is(words[0], it)) => Err(not_allowed()),
            _ => Err(error("Unknown Redis command called from script")),
        }
    }
}

fn wrong_arity() -> Reply {
    error("Wrong number of args calling Redis command from script")
}

fn read_only() -> Reply {
    error("Write commands are not allowed from read-only scripts.")
}

fn not_allowed() -> Reply {
    error("This Redis command is not allowed from script")
}
