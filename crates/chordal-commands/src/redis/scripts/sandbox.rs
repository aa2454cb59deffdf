//! The Lua in which scripts run. Making one is slow, so each thread keeps its own, with the scripts
//! that it has compiled. It has no library that reaches a file, a process or the network, and loads no bytecode.

use std::cell::RefCell;
use std::time::Duration;

use fastrand::Rng;
use foldhash::HashMap;
use mlua::chunk::ChunkMode;
use mlua::{
    AppDataRef, BString, Function, HookTriggers, Lua, LuaOptions, RegistryKey, StdLib, Table,
    Value, VmState,
};

use super::calls::Caller;
use super::conversions::{Resp3, to_reply, with_code};
use super::digest::digest;
use super::meter::{self, ITEM_TOO_LARGE, MAX_ITEM_BYTES, MAX_MEMORY_BYTES, Meter, TOO_LARGE};
use super::{bits, json, msgpack, patterns};
use crate::redis::database::Args;
use crate::redis::reply::{Answer, Reply, error};

const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// Past this, garbage is collected between scripts, and if that does not help, the Lua is dropped.
const KEPT_BYTES: usize = 16 << 20;
const INSTRUCTIONS_PER_CHECK: u32 = 16;
/// Lua's compiler takes a time that grows with the square of the jumps in a chain, and cannot be stopped.
const JUMPS: [&[u8]; 4] = [b"and", b"or", b"elseif", b"break"];
const MAX_JUMPS: usize = 5000;
const SCRIPT_NAME: &str = "@user_script";

thread_local! {
    static SANDBOX: RefCell<Option<Sandbox>> = const { RefCell::new(None) };
}

pub(super) struct Sandbox {
    lua: Lua,
    /// What the prelude has from us.
    native: Table,
    globals: Table,
    launch: Function,
    /// Each with whether it may write. Handles would not do, since Lua has only 8,000 slots for those.
    scripts: HashMap<Box<[u8]>, (RegistryKey, bool)>,
    text_bytes: usize,
}

pub(super) struct Script {
    function: Function,
    pub may_write: bool,
}

pub(super) enum Failure {
    /// With this message, at this line. What it had done stays.
    Raised(String, usize),
    /// For being over this limit.
    Stopped(&'static str),
}

/// Where the error was raised that has ended a script.
struct Line(usize);

impl Sandbox {
    pub fn with<T>(work: impl FnOnce(&mut Sandbox) -> Answer<T>) -> Answer<T> {
        let mut sandbox = SANDBOX
            .take()
            .map_or_else(Sandbox::new, Ok)
            .map_err(|why| error(format_args!("Lua cannot start: {}", message_of(&why))))?;
        let answer = work(&mut sandbox);
        let is_small = || sandbox.lua.used_memory() + sandbox.text_bytes < KEPT_BYTES;
        if is_small() || (sandbox.lua.gc_collect().is_ok() && is_small()) {
            SANDBOX.set(Some(sandbox));
        }
        answer
    }

    fn new() -> mlua::Result<Sandbox> {
        let libraries = StdLib::STRING | StdLib::TABLE | StdLib::MATH;
        let lua = Lua::new_with(libraries, LuaOptions::new())?;
        let native = natives(&lua)?;
        let prelude = lua.load(include_str!("prelude.lua")).set_name("@prelude");
        let (globals, launch): (Table, Function) = prelude.call(&native)?;
        lua.set_memory_limit(MAX_MEMORY_BYTES)?;
        let often = HookTriggers::new().every_nth_instruction(INSTRUCTIONS_PER_CHECK);
        lua.set_global_hook(often, |lua, _| meter::check(lua).map(|()| VmState::Continue))?;
        let globals = globals.raw_get("_G")?;
        Ok(Sandbox { lua, native, globals, launch, scripts: HashMap::default(), text_bytes: 0 })
    }

    pub fn compile(&mut self, text: &[u8]) -> Answer<Script> {
        let failed = |why| {
            error(format_args!("Error compiling script (new function): {}", message_of(&why)))
        };
        if let Some((key, may_write)) = self.scripts.get(text) {
            return Ok(Script {
                function: self.lua.registry_value(key).map_err(failed)?,
                may_write: *may_write,
            });
        } else if text.len() > MAX_SCRIPT_BYTES {
            return Err(error("the script is over the limit of 1 MiB"));
        } else if JUMPS.iter().map(|it| jumps(text, it)).sum::<usize>() > MAX_JUMPS {
            return Err(error(
                "the script is over the limit of 5,000 ands, ors, elseifs and breaks",
            ));
        }
        let first_line = memchr::memchr(b'\n', text).unwrap_or(text.len());
        let (flags, body) = text.split_at(if text.starts_with(b"#!lua") { first_line } else { 0 });
        let may_write = may_write(flags)?;
        let chunk = self.lua.load(body).set_name(SCRIPT_NAME).set_mode(ChunkMode::Text);
        let function =
            chunk.set_environment(self.globals.clone()).into_function().map_err(failed)?;
        let key = self.lua.create_registry_value(&function).map_err(failed)?;
        self.scripts.insert(text.into(), (key, may_write));
        self.text_bytes += text.len();
        Ok(Script { function, may_write })
    }

    /// `words` are its keys and its other arguments. Returns the time used too, `time_before` included.
    pub fn run(
        &self,
        script: &Script,
        words: [Args; 2],
        caller: &mut Caller,
        time_before: Duration,
    ) -> (Result<Reply, Failure>, Duration) {
        let lua = &self.lua;
        lua.set_app_data(Meter::start(time_before));
        lua.set_app_data(caller.database.random.fork());
        lua.set_app_data(Resp3(false));
        let ran = lua.scope(|scope| {
            self.native.raw_set(
                "call",
                scope.create_function_mut(|lua, words| caller.call(lua, words))?,
            )?;
            let [keys, arguments] =
                words.map(|it| lua.create_sequence_from(it.iter().map(mlua::LuaString::wrap)));
            match self.launch.call((&script.function, keys?, arguments?))? {
                (true, result) => to_reply(lua, result).map(Ok),
                (false, raised) => describe(lua, raised).map(Err),
            }
        });
        let meter = lua.remove_app_data::<Meter>().unwrap_or_else(|| Meter::start(time_before));
        let line = lua.remove_app_data().map_or(0, |Line(line)| line);
        let result = match (ran, meter.stopped_for()) {
            (_, Some(why)) => Err(Failure::Stopped(why)),
            (Ok(Ok(reply)), _) => Ok(reply),
            (Ok(Err(message)), _) => Err(Failure::Raised(message, line)),
            (Err(_), _) => Err(Failure::Stopped(TOO_LARGE)),
        };
        (result, time_before + meter.used())
    }
}

/// What a first line such as `#!lua flags=no-writes` says. The other flags change nothing here.
fn may_write(shebang: &[u8]) -> Answer<bool> {
    let mut may_write = true;
    for option in String::from_utf8_lossy(shebang).split_whitespace().skip(1) {
        let unknown = || error(format_args!("Unknown lua shebang option: {option}"));
        for flag in option.strip_prefix("flags=").ok_or_else(unknown)?.split_terminator(',') {
            match flag {
                "no-writes" => may_write = false,
                "allow-oom" | "allow-stale" | "no-cluster" | "allow-cross-slot-keys" => {}
                _ => return Err(error(format_args!("Unexpected flag in script shebang: {flag}"))),
            }
        }
    }
    Ok(may_write)
}

/// How often `keyword` stands in `text`, be it in a string or a comment.
fn jumps(text: &[u8], keyword: &[u8]) -> usize {
    let is_in_name =
        |at: usize| text.get(at).is_some_and(|it| it.is_ascii_alphanumeric() || *it == b'_');
    let is_word = |at: &usize| !is_in_name(at.wrapping_sub(1)) && !is_in_name(at + keyword.len());
    memchr::memmem::find_iter(text, keyword).filter(is_word).count()
}

fn natives(lua: &Lua) -> mlua::Result<Table> {
    let native = lua.create_table()?;
    patterns::add_to(lua, &native)?;
    native.set("cjson", json::library(lua)?)?;
    native.set("cmsgpack", msgpack::library(lua)?)?;
    native.set("bit", bits::library(lua)?)?;
    native.set("catch", lua.create_function(catch)?)?;
    native.set("locate", lua.create_function(locate)?)?;
    native.set("random", lua.create_function(random)?)?;
    native.set("sha1hex", lua.create_function(|_, text: BString| Ok(digest(&text)))?)?;
    native.set("with_code", lua.create_function(|_, text: BString| Ok(with_code(&text)))?)?;
    let randomseed =
        |lua: &Lua, seed: f64| Ok(_ = lua.set_app_data(Rng::with_seed(seed as i64 as u64)));
    native.set("randomseed", lua.create_function(randomseed)?)?;
    let setresp = |lua: &Lua, version: u8| match version {
        2 | 3 => Ok(_ = lua.set_app_data(Resp3(version == 3))),
        _ => Err(mlua::Error::runtime("RESP version must be 2 or 3.")),
    };
    native.set("setresp", lua.create_function(setresp)?)?;
    let afford = |lua: &Lua, bytes: f64| match bytes > MAX_ITEM_BYTES as f64 {
        true => Err(meter::stop(lua, ITEM_TOO_LARGE)),
        false => meter::check(lua),
    };
    native.set("afford", lua.create_function(afford)?)?;
    Ok(native)
}

/// What `pcall` gives for an error, unless the script is to stop.
fn catch(lua: &Lua, raised: Value) -> mlua::Result<Value> {
    meter::check(lua)?;
    match &raised {
        _ if is_out_of_memory(&raised) => Err(meter::stop(lua, TOO_LARGE)),
        Value::Error(why) => lua.create_string(message_of(why)).map(Value::String),
        Value::Table(table) => {
            table.raw_get("err").map(|it: Value| if it.is_string() { it } else { raised.clone() })
        }
        _ => Ok(raised),
    }
}

/// Notes the line of the script at which an error is being raised.
fn locate(lua: &Lua, raised: Value) -> mlua::Result<Value> {
    let line_at = |level| {
        lua.inspect_stack(level, |frame| {
            frame.current_line().filter(|_| frame.source().source.as_deref() == Some(SCRIPT_NAME))
        })
    };
    lua.set_app_data(Line((0..16).map_while(line_at).flatten().next().unwrap_or(1)));
    Ok(raised)
}

/// The message of an error that nothing has caught, with its code.
fn describe(lua: &Lua, raised: Value) -> mlua::Result<String> {
    let (has_code, is_native) = (raised.is_table(), matches!(raised, Value::Error(_)));
    let message = lua.coerce_string(catch(lua, raised)?)?.map(|it| it.to_string_lossy());
    Ok(match message {
        Some(message) if has_code => message,
        Some(message) if is_native => {
            format!(
                "ERR user_script:{}: {message}",
                lua.app_data_ref().map_or(1, |it: AppDataRef<Line>| it.0)
            )
        }
        _ => format!("ERR {}", message.as_deref().unwrap_or("unknown error")),
    })
}

fn is_out_of_memory(raised: &Value) -> bool {
    match raised {
        Value::Error(why) => message_of(why) == "not enough memory",
        other => other.as_string().is_some_and(|it| *it == "not enough memory"),
    }
}

/// Without the traceback.
fn message_of(error: &mlua::Error) -> String {
    use mlua::Error::{CallbackError, MemoryError, RuntimeError, SyntaxError};
    match error {
        CallbackError { cause, .. } => message_of(cause),
        RuntimeError(message) | MemoryError(message) | SyntaxError { message, .. } => {
            message.split("\nstack traceback").next().unwrap_or_default().into()
        }
        other => other.to_string(),
    }
}

fn random(lua: &Lua, bounds: (Option<i32>, Option<i32>)) -> mlua::Result<f64> {
    let mut random =
        lua.app_data_mut::<Rng>().ok_or_else(|| mlua::Error::runtime("no script runs"))?;
    match bounds {
        (None, _) => Ok(random.f64()),
        (Some(high @ 1..), None) => Ok(random.i32(1..=high).into()),
        (Some(low), Some(high)) if low <= high => Ok(random.i32(low..=high).into()),
        _ => Err(mlua::Error::runtime("bad argument to 'random' (interval is empty)")),
    }
}
