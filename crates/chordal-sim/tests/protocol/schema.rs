//! The types of atomic keys are written by hand. What they encode must be just what `atomic.proto` says.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use chordal_commands::transaction::{Action, Condition, Transaction};
use chordal_core::Storage;
use chordal_core::atomic::ROWS;
use chordal_core::wire::Body;
use chordal_sim::oracle;
use prost::Message;
use protox::prost_reflect::{DescriptorPool, DynamicMessage, ReflectMessage, Value};

use crate::atomic::{add, await_groups, founded, step};
use crate::support::*;

struct Schema {
    pool: DescriptorPool,
    seen: BTreeSet<String>,
}

impl Schema {
    fn check(&mut self, name: &str, bytes: &[u8]) {
        let kind = self.pool.get_message_by_name(&format!("chordal.atomic.{name}")).unwrap();
        let message = DynamicMessage::decode(kind, bytes).unwrap();
        let (has_packed, again) = (self.visit(&message), message.encode_to_vec());
        // A number that is too wide for its field comes back shorter. A packed list comes back unpacked.
        assert!(
            has_packed || again.len() == bytes.len(),
            "{name}: {again:02x?} is not {bytes:02x?}"
        );
    }

    /// Returns whether it has a list of numbers anywhere.
    fn visit(&mut self, message: &DynamicMessage) -> bool {
        let kind = message.descriptor();
        assert_eq!(message.unknown_fields().count(), 0, "{}", kind.full_name());
        let lacking = kind.fields().find(|it| it.is_required() && !message.has_field(it));
        assert_eq!(lacking, None);
        self.seen.insert(kind.name().into());
        let mut has_packed = false;
        for (_, value) in message.fields() {
            let values = value.as_list().unwrap_or(std::slice::from_ref(value));
            has_packed |=
                value.as_list().is_some_and(|it| it.iter().any(|it| it.as_u64().is_some()));
            values.iter().filter_map(Value::as_message).for_each(|it| has_packed |= self.visit(it));
        }
        has_packed
    }
}

#[test]
fn messages_rows_and_reports_have_the_fields_of_the_schema_and_no_others() {
    let mut compiler = protox::Compiler::new(["../chordal-core/proto"]).unwrap();
    let pool = compiler.open_file("atomic.proto").unwrap().descriptor_pool();
    let mut schema = Schema { pool, seen: BTreeSet::new() };

    let mut sim = founded(1, 2, |config| config.atomic_timing.page_bytes = 1);
    let messages = Rc::new(RefCell::new(Vec::new()));
    let tapped = messages.clone();
    sim.network.tap = Some(Box::new(move |_, _, message, _| {
        if let Some(Body::Atomic(message)) = message.clone().into_body() {
            tapped.borrow_mut().push(message.encode_to_vec());
        }
    }));
    for host in 0..4 {
        (0..20).for_each(|n| _ = add(&mut sim, host, &n.to_string(), 1).unwrap());
        sim.join(0, |_| {});
        settle(&mut sim);
    }
    await_groups(&mut sim);
    (0..20).for_each(|n| _ = add(&mut sim, 0, &n.to_string(), 1).unwrap());

    messages.take().iter().for_each(|it| schema.check("Message", it));
    for (key, value) in sim.disk(0).scan(ROWS.0, ROWS.1).flatten() {
        match (&key[..], key.get(9)) {
            (b"n", _) => schema.check("Identity", &value),
            ([b'n', b'f', ..], _) => schema.check("GroupId", &value),
            ([b'n', b'g', ..], _) => schema.check("Garbage", &value),
            ([b'o', ..], _) => schema.check("Head", &value),
            ([b'p', ..], Some(b'b')) => schema.check("HardState", &value),
            ([b'p', ..], Some(b'e')) => schema.check("Entry", &value),
            ([b'p', ..], _) => schema.check("Receipts", &value),
            _ => {}
        }
    }
    schema.check("Status", &sim.node(0).unwrap().atomic_status().unwrap().encode_to_vec());
    schema.check("Standing", &oracle::groups(&sim).standings()[0].encode_to_vec());
    let conditions = vec![Condition { key: "k".into(), revision: Some(1) }];
    for action in [
        Action::Get(()),
        Action::Put("v".into()),
        Action::Delete(()),
        Action::Add(-1),
        Action::Renew(1),
        Action::Await(1),
    ] {
        schema.check(
            "Transaction",
            &Transaction { conditions: conditions.clone(), ..step("k", action) }.encode_to_vec(),
        );
    }
    for name in [
        "Append",
        "Vote",
        "Request",
        "Answers",
        "Hint",
        "Page",
        "Cursor",
        "Receipts",
        "Head",
        "HardState",
    ] {
        assert!(schema.seen.contains(name), "{name} is not among {:?}", schema.seen);
    }
}
