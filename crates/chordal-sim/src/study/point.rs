//! One setup's runs, and what sets it apart from the others.

use std::cmp::Ordering;

use super::confidence::mean_and_margin;
use crate::experiment::{Experiment, Measures, Setup, Turnover};

#[derive(Clone, Debug)]
pub struct Results {
    pub variable: Variable,
    /// In the order of the variable, and then of the routing. There is at least one.
    pub points: Vec<Point>,
    pub sweeps_periods: bool,
    sweeps_copies: bool,
    sweeps_sessions: bool,
}

#[derive(Clone, Debug)]
pub struct Point {
    /// With the first seed.
    pub setup: Setup,
    /// By seed.
    pub runs: Vec<Measures>,
}

/// What the plots go by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variable {
    Nodes,
    Fraction,
    Rate,
    Session,
    Period,
}

impl Variable {
    /// That of the setup's kind of experiment, with its value.
    pub fn of(setup: &Setup) -> (Variable, f64) {
        match &setup.experiment {
            Experiment::Route => (Variable::Nodes, setup.nodes as f64),
            Experiment::Fail(fraction) => (Variable::Fraction, *fraction),
            Experiment::Churn(churn) => match &churn.turnover {
                Turnover::Rate(rate) => (Variable::Rate, *rate),
                Turnover::Sessions(it) => (Variable::Session, it.mean().as_secs_f64()),
            },
        }
    }

    pub fn name(self) -> &'static str {
        ["nodes", "fraction", "rate", "session_s", "stabilise_s"][self as usize]
    }

    pub fn axis_title(self) -> &'static str {
        match self {
            Variable::Nodes => "Nodes",
            Variable::Fraction => "Share of nodes failed",
            Variable::Rate => "Joins and departures a second",
            Variable::Session => "Mean session, in seconds",
            Variable::Period => "Seconds between rounds of stabilize",
        }
    }

    pub fn is_logarithmic(self) -> bool {
        !matches!(self, Variable::Fraction | Variable::Rate)
    }
}

pub fn order(a: &Setup, b: &Setup) -> Ordering {
    let rest = |it: &Setup| {
        (it.stabilise, it.custom_routing.as_ref().map(|it| it.name()), it.routing, copies(it))
    };
    Variable::of(a).1.total_cmp(&Variable::of(b).1).then_with(|| rest(a).cmp(&rest(b)))
}

pub fn copies(setup: &Setup) -> Option<usize> {
    setup.churn().filter(|it| it.keys > 0).map(|it| it.copies)
}

pub fn sessions(setup: &Setup) -> Option<String> {
    if let Turnover::Sessions(it) = &setup.churn()?.turnover { Some(it.to_string()) } else { None }
}

/// A mean over the answered lookups is no value for a run that had none.
pub fn if_answered(run: &Measures, value: f64) -> f64 {
    if run.answered > 0 { value } else { f64::NAN }
}

impl Results {
    pub fn new(points: Vec<Point>) -> Results {
        fn varies<T: PartialEq>(points: &[Point], of: impl Fn(&Setup) -> T) -> bool {
            points.iter().any(|it| of(&it.setup) != of(&points[0].setup))
        }
        let sweeps_periods = varies(&points, |it| it.stabilise);
        let is_by_period =
            sweeps_periods && !varies(&points, Variable::of) && points[0].setup.stabilise.is_some();
        let variable =
            if is_by_period { Variable::Period } else { Variable::of(&points[0].setup).0 };
        let (sweeps_copies, sweeps_sessions) = (varies(&points, copies), varies(&points, sessions));
        Results { variable, points, sweeps_periods, sweeps_copies, sweeps_sessions }
    }

    /// The value of the variable.
    pub fn x(&self, point: &Point) -> f64 {
        let period = point.setup.stabilise.filter(|_| self.variable == Variable::Period);
        period.map_or(Variable::of(&point.setup).1, |it| it.as_secs_f64())
    }

    /// The routing, with any parts that were added, and all else that is swept but the variable.
    pub fn label(&self, point: &Point) -> String {
        let period = point
            .setup
            .stabilise
            .filter(|_| self.sweeps_periods && self.variable != Variable::Period);
        self.label_for_all_periods(point)
            + &period.map(|it| format!(", {it:?}")).unwrap_or_default()
    }

    pub fn label_for_all_periods(&self, Point { setup, .. }: &Point) -> String {
        let routing = Vec::from_iter(
            [setup.routing_name()].into_iter().chain(setup.with.iter().map(|it| it.name())),
        );
        let copies = copies(setup).filter(|_| self.sweeps_copies);
        let copies =
            copies.map(|it| if it == 1 { "1 copy".into() } else { format!("{it} copies") });
        let sessions = sessions(setup).filter(|_| self.sweeps_sessions);
        Vec::from_iter([routing.join("+")].into_iter().chain(sessions).chain(copies)).join(", ")
    }

    pub fn stores(&self) -> bool {
        self.points.iter().any(|it| copies(&it.setup).is_some())
    }
}

impl Point {
    /// Over the seeds that have a value, if any has, with the margin of its confidence interval.
    pub fn mean(&self, of: impl Fn(&Measures) -> f64) -> Option<(f64, Option<f64>)> {
        let values = Vec::from_iter(self.runs.iter().map(of).filter(|it| !it.is_nan()));
        (!values.is_empty()).then(|| mean_and_margin(&values))
    }

    pub fn sum(&self, of: fn(&Measures) -> u64) -> u64 {
        self.runs.iter().map(of).sum()
    }
}
