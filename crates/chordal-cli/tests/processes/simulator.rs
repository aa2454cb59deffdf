//! The `sim` commands.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn sim(args: &str) -> std::process::Command {
    chordal(&["sim"].into_iter().chain(args.split(' ')).collect::<Vec<_>>())
}

fn objects(command: &mut std::process::Command) -> Vec<Value> {
    success(command.output().unwrap())
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn trace_gives_the_paths_and_tables_of_the_six_bit_example() {
    let trace = |routing| {
        objects(&mut sim(&format!(
            "trace --bits 6 --ids 8,15,23,28,43,46,52,58 --from 8 --key 56 --routing {routing}"
        )))
    };
    assert_eq!(trace("classic"), [json!({ "path": [8, 43, 52, 58], "table": [15, 23, 28, 43] })]);
    for routing in ["extended", "improved"] {
        assert_eq!(trace(routing), [json!({ "path": [8, 58], "table": [15, 23, 28, 43, 52, 58] })]);
    }
}

#[test]
fn each_experiment_prints_its_measures_and_writes_its_files() {
    let directory = tempfile::tempdir().unwrap();
    let topology = directory.path().join("<b>.csv");
    fs::write(&topology, "0,60,80\n60,0,100\n80,100,0\n").unwrap();
    for (name, args) in [
        ("route", "--nodes 20,40"),
        ("fail", "--nodes 40 --fraction 0,0.2"),
        ("churn", "--nodes 40 --rate 0,0.05 --duration 1m"),
    ] {
        let out = directory.path().join(name);
        let rows = objects(
            sim(&format!("{name} {args} --json --out")).arg(&out).arg("--topology").arg(&topology),
        );
        assert_eq!(rows.len(), 8);
        assert_eq!((&rows[7]["nodes"], &rows[7]["routing"]), (&json!(40), &json!("fast")));
        assert_eq!(rows[0]["correct"], rows[0]["lookups"]);
        assert!(rows[0]["stretch"].as_f64() > rows[3]["stretch"].as_f64());

        let read = |file| fs::read_to_string(out.join(file)).unwrap();
        assert_eq!(read("results.csv").lines().count(), 9);
        let page = read("index.html");
        // The page has the same plots, in colours that follow its theme.
        let themed = |plot: String| {
            let colours = [("#282C34", "ink"), ("#FFFFFF", "paper"), ("#E2E5EA", "grid")];
            colours.iter().fold(plot, |it, (hex, name)| it.replace(hex, &format!("var(--{name})")))
        };
        for plot in ["hops.svg", "latency.svg", "distribution.svg"] {
            assert!(page.contains(&themed(read(plot))), "{plot}");
        }
        assert!(page.contains("&lt;b&gt;.csv") && !page.contains("<b>"));
    }
}

#[test]
fn an_experiment_that_cannot_run_says_why() {
    assert_fails(sim("route --bits 6 --nodes 65").output().unwrap(), "raise --bits");
    assert_fails(
        sim("route --topology no-such-file").output().unwrap(),
        "cannot read the topology",
    );
    assert_fails(
        sim("trace --ids 1,64 --from 1 --key 2").output().unwrap(),
        "64 does not fit in 6 bits",
    );
    assert_fails(
        sim("trace --ids 1,2 --from 3 --key 2").output().unwrap(),
        "--from 3 is not one of --ids",
    );
    assert_eq!(sim("route --routing quick").output().unwrap().status.code(), Some(2));
}

#[test]
fn faults_runs_the_seeds_up_to_but_not_including_the_last() {
    let faults = |seeds| chordal(&["sim", "faults", "--json", "--seeds", seeds]).output().unwrap();
    let report: serde_json::Value = serde_json::from_str(&success(faults("3..7"))).unwrap();
    assert_eq!((&report["seeds"], &report["failures"]), (&4.into(), &serde_json::json!([])));
    assert_eq!(["5..5", "many"].map(|seeds| faults(seeds).status.code()), [Some(2); 2]);
}

#[test]
fn a_sweep_gives_intervals_a_row_for_each_lookup_and_only_the_plots_that_suit_it() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("trace.csv"), "seconds\r\n100\r\n500\r\n").unwrap();
    let run = |args: &str| {
        let args = format!(
            "churn --nodes 20 --routing classic --duration 1m --lookups 5 --out . --json {args}"
        );
        objects(sim(&args).current_dir(&directory))
    };
    let plots = || ["frontier.svg", "lost.svg"].map(|name| directory.path().join(name).exists());
    let rows = run(
        "--sessions trace.csv --stabilise 2s,30s --seeds 3..6 --loss 0.01 --lookups-out each.csv",
    );
    let fields = ["session_s", "stabilise_s", "seeds", "lookups"]
        .map(|name| rows[1][name].as_f64().unwrap());
    assert_eq!((rows.len(), fields, plots()), (2, [300.0, 30.0, 3.0, 300.0], [true, false]));
    assert!(rows[0]["mean_hops_ci95"].as_f64().unwrap() > 0.0);
    assert_eq!(fs::read_to_string(directory.path().join("each.csv")).unwrap().lines().count(), 601);

    let rows =
        run("--sessions pareto:2,5m --sessions weibull:0.6,10m --keys 50 --copies 1,3 --crash");
    assert_eq!((rows.len(), plots()), (4, [false, true]));
    assert!(
        ["unavailable", "lost", "repair_bytes_per_node_s"]
            .iter()
            .all(|it| rows[0][it].as_f64() > Some(0.0))
    );
    assert_fails(sim("churn --nodes 2 --sessions exponential:1m").output().unwrap(), "3 nodes");
    assert_fails(sim("churn --sessions pareto:1,1h").output().unwrap(), "no mean");
    assert_fails(sim("churn --sessions normal:1h").output().unwrap(), "nor a file");
}

#[test]
fn a_point_with_no_answer_has_no_mean_and_all_its_columns() {
    let directory = tempfile::tempdir().unwrap();
    let mut fail = sim(
        "fail --nodes 60 --fraction 0,0.8,0.9,0.95 --seeds 0..2 --lookups 1 --successors 1 --routing classic --json --out",
    );
    let points = objects(fail.arg(directory.path()));
    let silent = points.iter().find(|it| it["answered"] == 0).unwrap();
    assert!(silent["mean_latency_ms"].is_null() && silent["mean_entries"].is_number());
    let table = fs::read_to_string(directory.path().join("results.csv")).unwrap();
    let widths = Vec::from_iter(table.lines().map(|it| it.split(',').count()));
    assert_eq!(widths, [widths[0]; 5]);
}
