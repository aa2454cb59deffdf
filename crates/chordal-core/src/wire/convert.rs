//! Converting between a generated type and its plain one, field by field.
//!
//! The schema keeps the names that it was released with, and the plain types have today's. Where the
//! two differ, a macro below is given both: `released = plain`.

use bytes::Bytes;
use chordal_ring::{Id, IdArc, Peer};
use chordal_store::{Fingerprint, Record, Stamp, Timeline, encoded};

/// A generated type that stands for `Plain` on the wire.
pub(super) trait Encodes<Plain> {
    fn of(plain: Plain) -> Self;
    fn plain(self) -> Plain;
}

/// Two structs with the same fields.
macro_rules! structs {
    ($($wire:path = $plain:path { $($field:ident $(= $renamed:ident)?),* })*) => {$(
        impl Encodes<$plain> for $wire {
            fn of(plain: $plain) -> Self {
                use $plain as Plain;
                let structs!(@plain Plain [] $($field $(= $renamed)?,)*) = plain;
                Self { $($field: Encodes::of($field)),* }
            }

            fn plain(self) -> $plain {
                use $plain as Plain;
                $(let $field = self.$field.plain();)*
                structs!(@plain Plain [] $($field $(= $renamed)?,)*)
            }
        }
    )*};
    // The plain struct, as a pattern or a value, with a variable of the released name for each field.
    (@plain $name:ident [$($done:tt)*]) => { $name { $($done)* } };
    (@plain $name:ident [$($done:tt)*] $field:ident = $renamed:ident, $($rest:tt)*) => {
        structs!(@plain $name [$($done)* $renamed: $field,] $($rest)*)
    };
    (@plain $name:ident [$($done:tt)*] $field:ident, $($rest:tt)*) => {
        structs!(@plain $name [$($done)* $field,] $($rest)*)
    };
}

/// Two enums whose variants each hold one value.
macro_rules! variants {
    ($wire:path = $plain:path { $($released:ident = $variant:ident),* }) => {
        impl Encodes<$plain> for $wire {
            fn of(plain: $plain) -> Self {
                use $plain as Plain;
                match plain { $(Plain::$variant(it) => Self::$released(Encodes::of(it))),* }
            }

            fn plain(self) -> $plain {
                use $plain as Plain;
                match self { $(Self::$released(it) => Plain::$variant(it.plain())),* }
            }
        }
    };
}

/// A protobuf enum, which is a number. One from a later release is taken as the default.
macro_rules! numbered {
    ($wire:path = $plain:path { $($variant:ident),* }) => {
        impl Encodes<$plain> for i32 {
            fn of(plain: $plain) -> i32 {
                use {$plain as Plain, $wire as Wire};
                match plain { $(Plain::$variant => Wire::$variant.into()),* }
            }

            fn plain(self) -> $plain {
                use {$plain as Plain, $wire as Wire};
                match Wire::try_from(self).unwrap_or_default() { $(Wire::$variant => Plain::$variant),* }
            }
        }
    };
}

pub(super) use {numbered, structs, variants};

/// Types that convert with `into`, or are their own encoding.
macro_rules! simple {
    ($($wire:ty = $plain:ty),*; $($same:ty),*) => {
        simple!($($wire = $plain,)* $($same = $same),*);
    };
    ($($wire:ty = $plain:ty),*) => {$(
        impl Encodes<$plain> for $wire {
            fn of(plain: $plain) -> Self {
                plain.into()
            }

            fn plain(self) -> $plain {
                self.into()
            }
        }
    )*};
}
simple!(
    encoded::Id = Id, encoded::IdArc = IdArc, encoded::Peer = Peer;
    bool, u32, u64, i64, f32, String, Bytes, Fingerprint, Stamp, Record, Timeline,
    chordal_atomic::Status, chordal_atomic::Standing
);

/// Optional fields that are left out when they are false or zero.
macro_rules! left_out_by_default {
    ($($type:ty),*) => {$(
        impl Encodes<$type> for Option<$type> {
            fn of(plain: $type) -> Self {
                (plain != <$type>::default()).then_some(plain)
            }

            fn plain(self) -> $type {
                self.unwrap_or_default()
            }
        }
    )*};
}
left_out_by_default!(bool, u32, u64, f32, Bytes);

impl Encodes<Vec<u8>> for Option<Bytes> {
    fn of(plain: Vec<u8>) -> Self {
        (!plain.is_empty()).then(|| plain.into())
    }

    fn plain(self) -> Vec<u8> {
        self.map_or_else(Vec::new, Vec::from)
    }
}

impl<W: Encodes<P>, P> Encodes<Option<P>> for Option<W> {
    fn of(plain: Option<P>) -> Self {
        plain.map(W::of)
    }

    fn plain(self) -> Option<P> {
        self.map(W::plain)
    }
}

impl<W: Encodes<P>, P> Encodes<Vec<P>> for Vec<W> {
    fn of(plain: Vec<P>) -> Self {
        plain.into_iter().map(W::of).collect()
    }

    fn plain(self) -> Vec<P> {
        self.into_iter().map(W::plain).collect()
    }
}

impl<W: Encodes<P>, P> Encodes<Box<P>> for Box<W> {
    fn of(plain: Box<P>) -> Self {
        Box::new(W::of(*plain))
    }

    fn plain(self) -> Box<P> {
        Box::new((*self).plain())
    }
}
