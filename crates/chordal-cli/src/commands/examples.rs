//! The examples at the end of `--help`.

use clap::Command;

/// The arguments, and what they do. Those of a command start with its name.
#[rustfmt::skip]
const EXAMPLES: &[(&str, &str)] = &[
    ("up", "run a ring of five nodes on this machine"),
    ("insert fruit apple cherry", "add two values to a key"),
    ("get fruit", "read them back"),
    ("lookup fruit", "see who owns the key, and the way there"),
    ("up --nodes 3 --memory", "run three, which forget everything when they stop"),
    ("node", "found a ring"),
    ("node --listen 127.0.0.1:4243 --join 127.0.0.1:4242", "add a node to it"),
    ("node --config chordal.toml", "take the flags from a file"),
    ("insert servers web-1 --ttl 30s", "add a value that expires"),
    ("get fruit --consistency one --json", "ask only the nearest copy"),
    ("remove fruit apple", "take one value out, and leave the rest"),
    ("set colour teal", "make this the key's only value"),
    ("delete fruit", "take out all of its values"),
    ("keys --prefix services/", "list the keys that start with that"),
    ("watch --prefix services/", "print each change to the keys that start with this"),
    ("watch servers --json", "print a JSON line for each change"),
    ("atomic init", "found a ring's atomic keys, if it has none"),
    ("atomic get config --json", "read a key with its revision"),
    ("atomic put config v1 --if-absent", "create a key, unless it is there"),
    ("atomic put config v2 --if-revision 7", "replace it, unless it has changed"),
    ("atomic delete config --if-revision 8", "delete it, unless it has changed"),
    ("atomic add visits 1", "count"),
    ("atomic groups", "see who keeps and leads each arc"),
    ("atomic force", "go on without voters that will not return"),
    ("atomic forget 6f1c09d2a47be583", "drop one of two spaces"),
    ("lock backup -- ./backup.sh", "run a script, and never two at once"),
    ("elect scheduler web-1", "lead under that name, when it is our turn"),
    ("elect scheduler --observe", "print each leader"),
    ("import sets.jsonl", "add what an export has"),
    ("import towns.csv --key town --value zip", "store two columns of a table"),
    ("export > sets.jsonl", "save the sets as text"),
    ("backup ring.backup", "back up a running ring"),
    ("restore ring.backup", "fill an empty ring from that"),
    ("restore ring.backup --check", "only verify the file"),
    ("hot --limit 5", "find the five busiest keys"),
    ("slow", "see which requests have taken longest"),
    ("dismiss db3:4242", "stop naming that node as missing"),
    ("export --data chordal-data/4242", "read a stopped node's directory"),
    ("status --node 127.0.0.1:4243", "look at the second node"),
    ("ring --json", "list the members for a script"),
    ("wait --nodes 5 --timeout 10m", "wait before stopping the next node"),
    ("leave --node 127.0.0.1:4243", "remove that node"),
    ("accept-loss", "go on without nodes that will not return"),
    ("give-way --node 127.0.0.1:4243", "keep the side that this node is not on"),
    ("bench --reads 0.9 --zipf 1", "mostly read popular keys, for 10 s"),
    ("bench --reads 0 --concurrency 1", "time one client's writes"),
    ("bench --atomic --batch 16", "use atomic keys, 16 to a call"),
    ("bench --atomic --contend lock", "count the hand-overs of one lock"),
    ("console", "type commands; `help` lists them"),
    ("console script.txt", "run those in a file"),
    ("secret ring.secret", "make the file for --secret-file"),
    ("completions bash > chordal.bash", "make a script for bash to source"),
    ("sim route --nodes 256,1024 --out results", "compare the routings, with plots"),
    ("sim route --nodes 1024 --topology pings.csv", "use your own round trips"),
    ("sim trace --ids 8,15,23,43,52,58 --from 8 --key 56", "follow one lookup"),
    ("sim fail --fraction 0.5 --routing fast", "crash half of 1,000 nodes"),
    ("sim churn --rate 0.4 --crash", "have 0.4 nodes a second join, and as many crash"),
    ("sim faults --seeds 0..100", "check a hundred runs"),
    ("sim faults --atomic --seeds 0..100", "the same for atomic keys"),
    ("sim faults --seeds 17", "replay one"),
];
/// The first few show the program as a whole.
const OVERVIEW: usize = 4;

pub fn add_to(program: Command) -> Command {
    program.after_help(section(&EXAMPLES[..OVERVIEW])).mut_subcommands(|it| with_own("", it))
}

fn with_own(parent: &str, command: Command) -> Command {
    let name = format!("{parent}{} ", command.get_name());
    let is_own = |(words, _): &(&str, _)| format!("{words} ").starts_with(&name);
    let own: Vec<_> = EXAMPLES.iter().copied().filter(is_own).collect();
    command.after_help(section(&own)).mut_subcommands(|it| with_own(&name, it))
}

fn section(examples: &[(&str, &str)]) -> String {
    let lines = examples.iter().map(|(words, what)| format!("\n  chordal {words}\n      {what}"));
    format!("Examples:{}", lines.collect::<String>())
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::super::Cli;
    use super::*;

    fn assert_parses(line: &str) {
        let words = line.split_whitespace().take_while(|it| !it.starts_with(['#', '>', '&', '|']));
        if let Err(error) = Cli::try_parse_from(["chordal"].into_iter().chain(words)) {
            panic!("chordal {line}: {error}");
        }
    }

    #[test]
    fn every_command_has_an_example_and_each_parses() {
        EXAMPLES.iter().for_each(|(words, _)| assert_parses(words));
        let mut commands = vec![add_to(Cli::command())];
        while let Some(command) = commands.pop() {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("chordal "), "{}", command.get_name());
            commands.extend(command.get_subcommands().cloned());
        }
    }

    /// The manual's other commands are run, by `tests/outside/manual.rs`.
    #[test]
    fn the_manual_s_commands_that_need_other_machines_or_files_parse() {
        let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs")).unwrap();
        let pages = pages.flat_map(|page| std::fs::read_to_string(page.unwrap().path()));
        let text = pages.collect::<String>().replace("\\\n", "");
        let blocks = text.split("```").filter_map(|it| it.strip_prefix("sh no-run\n"));
        let lines = blocks.flat_map(str::lines).filter_map(|it| it.strip_prefix("chordal "));
        assert!(lines.map(assert_parses).count() > 5);
    }
}
