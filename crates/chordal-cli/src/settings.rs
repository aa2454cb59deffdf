//! Where a flag's value may come from: the command line, else a `CHORDAL_*` variable, else the TOML file.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::BoolishValueParser;
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, FromArgMatches};
use toml::Value;

use crate::args;
use crate::commands::{self, Cli};
use crate::output::printable;
use crate::small_files::read_small_text;

/// Of the commands that use a ring, only these flags are variables. `--data` means something else there.
const CLIENT_VARIABLES: [&str; 3] = ["node", "timeout", "secret-file"];

/// Exits on wrong usage.
pub fn parse() -> Cli {
    let mut command = Cli::with_examples().mut_subcommands(with_variables);
    let first_look = command.clone().get_matches();
    if let Some((name, given)) = first_look.subcommand()
        && let Ok(Some(path)) = given.try_get_one::<PathBuf>("config")
    {
        command = command.mut_subcommand(name, |subcommand| {
            let filled = with_file(subcommand, path)
                .with_context(|| format!("cannot use the settings in {path:?}"));
            filled.unwrap_or_else(|error| {
                clap::Error::raw(
                    ErrorKind::InvalidValue,
                    printable(format!("{error:#}").as_bytes()) + "\n",
                )
                .exit()
            })
        });
    }
    let matches = command.get_matches_mut();
    let mut cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if let Some((name, given)) = matches.subcommand()
        && let Err(conflict) = reconcile(&mut cli.command, given)
    {
        let mut command = command.find_subcommand(name).unwrap_or(&command).clone();
        command.error(ErrorKind::ArgumentConflict, conflict).exit();
    }
    cli
}

/// Checks what depends on several flags, or on where their values came from.
fn reconcile(command: &mut commands::Command, given: &ArgMatches) -> Result<(), &'static str> {
    use commands::Command::{Atomic, Bench, Export, GiveWay, Leave, Node, Up};
    match command {
        Node(node) => reconcile_memory(&mut node.memory, given),
        Up(up) => reconcile_memory(&mut up.memory, given),
        Export(args::Export { data: Some(_), .. })
            if given.value_source("node") == Some(ValueSource::CommandLine) =>
        {
            Err("give --data or --node, not both")
        }
        // Falling back on a second address would remove a node that was not meant.
        Leave(client) if client.node.len() > 1 => Err("give --node the one node that is to leave"),
        // A second address might be on the other side.
        GiveWay(client) if client.node.len() > 1 => {
            Err("give --node one address, on the side that is to give way")
        }
        // A second address might be in the other space.
        Atomic(commands::atomic::Command::Forget { space: None, client })
            if client.node.len() > 1 =>
        {
            Err("name the space, or give --node one address, in the space that is to go")
        }
        Bench(bench) if bench.has_too_much_in_flight() => {
            Err("--concurrency times --batch times --value-size is over 1 GiB; lower one of them")
        }
        _ => Ok(()),
    }
}

fn reconcile_memory(memory: &mut bool, given: &ArgMatches) -> Result<(), &'static str> {
    if *memory {
        // Of these two opposites, the one from the stronger source holds.
        let [of_data, of_memory] = ["data", "memory"].map(|flag| given.value_source(flag));
        if of_data == of_memory && of_data != Some(ValueSource::DefaultValue) {
            return Err("give --data or --memory, not both");
        }
        *memory = of_memory >= of_data;
    }
    Ok(())
}

fn with_variables(command: Command) -> Command {
    let runs_nodes = matches!(command.get_name(), "node" | "up");
    command.mut_subcommands(with_variables).mut_args(|arg| {
        match arg.get_long().filter(|flag| runs_nodes || CLIENT_VARIABLES.contains(flag)) {
            None => arg,
            Some(flag) => {
                let variable = format!("CHORDAL_{}", flag.to_uppercase().replace('-', "_"));
                let is_blank = std::env::var_os(&variable).is_some_and(|value| value.is_empty());
                let arg = if is_blank { arg } else { arg.env(variable).hide_env_values(true) };
                if arg.get_action().takes_values() {
                    arg
                } else {
                    arg.value_parser(BoolishValueParser::new())
                }
            }
        }
    })
}

/// Makes the file's settings the defaults.
fn with_file(mut command: Command, path: &Path) -> Result<Command> {
    let text = read_small_text(path)?;
    let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
        let line = error
            .span()
            .and_then(|span| text.get(..span.start))
            .map_or(0, |before| before.matches('\n').count())
            + 1;
        anyhow::anyhow!("line {line}: {}", error.message().trim_end())
    })?;
    let mut seen = Vec::new();
    for (key, value) in &table {
        let flag = key.to_lowercase().replace('_', "-");
        let arg =
            command.get_arguments().find(|arg| arg.get_long() == Some(&flag) && flag != "config");
        let arg = arg
            .with_context(|| {
                format!(
                    "{key:?} is no setting; they are named as the flags of `chordal {}`",
                    command.get_name()
                )
            })?
            .clone();
        let texts = texts(&arg, value).with_context(|| key.clone())?;
        if texts != ["false"] {
            seen.push(flag.clone());
        }
        command = command.mut_arg(arg.get_id(), |arg| arg.default_values(texts));
    }
    ensure!(
        !["data", "memory"].iter().all(|flag| seen.iter().any(|it| it == flag)),
        "it has both data and memory"
    );
    Ok(command)
}

/// The value as it would be typed, once the flag's own parser has taken it.
fn texts(arg: &Arg, value: &Value) -> Result<Vec<String>> {
    let items = match value {
        Value::Array(items) if arg.get_value_delimiter().is_some() => &items[..],
        single => std::slice::from_ref(single),
    };
    let text = |item: &Value| {
        let text = match item {
            Value::String(text) => text.clone(),
            Value::Integer(number) => number.to_string(),
            Value::Boolean(holds) => holds.to_string(),
            other => bail!("it takes no {}", other.type_str()),
        };
        let trial = Command::new("")
            .no_binary_name(true)
            .arg(Arg::new("value").value_parser(arg.get_value_parser().clone()));
        trial.try_get_matches_from(["--", &text]).map_err(|error| {
            anyhow::anyhow!(
                "{text:?} is wrong: {}",
                std::error::Error::source(&error)
                    .map_or(error.kind().to_string(), ToString::to_string)
            )
        })?;
        Ok(text)
    };
    items.iter().map(text).collect()
}
