//! Borrowed fingers. A table of m fingers holds only about log N distinct nodes, and reaches half
//! way round. The places of the repeats go to the fingers of the node just past the farthest one.

use crate::Peer;
use crate::context::Context;
use crate::wire::routing::{AskFingers, Finger};

#[derive(Default)]
pub(super) struct Extension {
    borrowed: Vec<Finger>,
    awaited: Option<Awaited>,
}

enum Awaited {
    /// The farthest finger, whose own first finger is its successor.
    Farthest(Peer),
    Lender(Peer),
}

impl Extension {
    pub fn borrowed(&self) -> &[Finger] {
        &self.borrowed
    }

    /// Borrows afresh, now that the node's `own` fingers are fixed.
    pub fn renew(&mut self, cx: &mut Context, own: &[Finger]) {
        self.borrowed.retain(|finger| own.iter().all(|it| it.node != finger.node));
        self.awaited = own.last().map(|farthest| Awaited::Farthest(farthest.node.clone()));
        if let Some(farthest) = own.last() {
            cx.send(&farthest.node, AskFingers { count: 1 });
        }
    }

    pub fn fingers_came(
        &mut self,
        cx: &mut Context,
        own: &[Finger],
        from: &Peer,
        fingers: Vec<Finger>,
    ) {
        match &self.awaited {
            Some(Awaited::Farthest(farthest)) if farthest == from => {
                if let Some(Finger { node: lender, .. }) = fingers.into_iter().next() {
                    cx.send(&lender, AskFingers { count: cx.config.bits });
                    self.awaited = Some(Awaited::Lender(lender));
                }
            }
            Some(Awaited::Lender(lender)) if lender == from => {
                let is_new = |finger: &Finger| {
                    finger.node.id != cx.me.id && own.iter().all(|it| it.node != finger.node)
                };
                let places = (cx.config.bits as usize).saturating_sub(own.len());
                self.borrowed = fingers.into_iter().filter(is_new).take(places).collect();
                self.awaited = None;
            }
            _ => {}
        }
    }

    pub fn forget(&mut self, silent: &Peer) {
        self.borrowed.retain(|finger| finger.node != *silent);
    }
}
