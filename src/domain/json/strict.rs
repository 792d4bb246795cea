//! Wraps a deserializer to make it stricter than serde is alone, which fills a struct from an array
//! by position (`"audience": [true]` would mean everyone) and reads any number of values.

use std::cell::Cell;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{DeserializeSeed, Error, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// Twice the longest list that any route takes, so that a list which is a little too long gets its
/// own error.
const MAX_ITEMS: usize = 20_000;
const MAX_VALUES: usize = 150_000;
/// The limit on values in members of any shape, such as `data`. A message of 64 KiB cannot have
/// more.
pub const MAX_FREE_VALUES: usize = 32_768;

pub const TOO_MANY: &str = "too many values";

const OWN_BUDGET: &str = "a value with its own budget";

/// Reads a value without counting it against the whole body's limits. It is for a value that is
/// made small again as soon as it is read.
pub fn with_own_budget<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
    value: D,
) -> Result<T, D::Error> {
    struct Inner<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Inner<T> {
        type Value = T;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a map")
        }

        fn visit_newtype_struct<D: Deserializer<'de>>(self, value: D) -> Result<T, D::Error> {
            T::deserialize(value)
        }
    }
    value.deserialize_newtype_struct(OWN_BUDGET, Inner(PhantomData))
}

#[derive(Default)]
pub struct Budget {
    values: Cell<usize>,
    free_values: Cell<usize>,
}

/// Wraps in turn each of serde's parts: a deserializer, a visitor, a seed, and the access to a list
/// or an object.
pub struct Strict<'b, T> {
    inner: T,
    budget: &'b Budget,
    /// The value may have any shape.
    is_free: bool,
    items: usize,
}

impl<'b, T> Strict<'b, T> {
    pub fn new(inner: T, budget: &'b Budget) -> Self {
        Self {
            inner,
            budget,
            is_free: false,
            items: 0,
        }
    }

    fn around<U>(&self, inner: U) -> Strict<'b, U> {
        Strict {
            is_free: self.is_free,
            ..Strict::new(inner, self.budget)
        }
    }

    fn count<Item, E: Error>(&mut self, item: Option<Item>) -> Result<Option<Item>, E> {
        let Budget {
            values,
            free_values,
        } = self.budget;
        if item.is_some() {
            self.items += 1;
            values.update(|count| count + 1);
            free_values.update(|count| count + usize::from(self.is_free));
        }
        let is_over = self.items > MAX_ITEMS
            || values.get() > MAX_VALUES
            || free_values.get() > MAX_FREE_VALUES;
        if is_over {
            Err(E::custom(TOO_MANY))
        } else {
            Ok(item)
        }
    }
}

macro_rules! read_plainly {
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method(visitor)
        }
    )+};
}

macro_rules! read_strictly {
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.inner.$method(Strict::new(visitor, self.budget))
        }
    )+};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Strict<'_, D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.inner.deserialize_any(Strict {
            is_free: true,
            ..Strict::new(visitor, self.budget)
        })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        words: &[&str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.inner.deserialize_str(Word { words, visitor })
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        match name {
            OWN_BUDGET => visitor.visit_newtype_struct(Strict::new(self.inner, &Budget::default())),
            _ => self.deserialize_any(visitor),
        }
    }

    read_strictly!(deserialize_option deserialize_seq deserialize_map);
    read_plainly!(deserialize_bool deserialize_u32 deserialize_f64 deserialize_str
        deserialize_string deserialize_identifier deserialize_ignored_any);
    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 i128 u8 u16 u64 u128 f32 char bytes byte_buf unit unit_struct tuple
        tuple_struct
    }
}

macro_rules! visit_plainly {
    ($($method:ident($($value:ident: $kind:ty)?))+) => {$(
        fn $method<E: Error>(self, $($value: $kind)?) -> Result<V::Value, E> {
            self.inner.$method($($value)?)
        }
    )+};
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Strict<'_, V> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.inner.expecting(formatter)
    }

    fn visit_some<D: Deserializer<'de>>(self, value: D) -> Result<V::Value, D::Error> {
        self.inner.visit_some(Strict::new(value, self.budget))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        let items = self.around(items);
        self.inner.visit_seq(items)
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<V::Value, A::Error> {
        let members = self.around(members);
        self.inner.visit_map(members)
    }

    visit_plainly!(visit_none() visit_unit() visit_bool(value: bool) visit_i64(value: i64)
        visit_u64(value: u64) visit_f64(value: f64) visit_str(value: &str));
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Strict<'_, S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<S::Value, D::Error> {
        self.inner.deserialize(Strict::new(value, self.budget))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Strict<'_, A> {
    type Error = A::Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let item = self.inner.next_element_seed(self.around(seed))?;
        self.count(item)
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Strict<'_, A> {
    type Error = A::Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        let name = self.inner.next_key_seed(seed)?;
        self.count(name)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.inner.next_value_seed(self.around(seed))
    }
}

/// Takes an enum's variant only as text, where serde would also take `{"variant": null}`.
struct Word<'a, V> {
    words: &'a [&'a str],
    visitor: V,
}

impl<'de, V: Visitor<'de>> Visitor<'de> for Word<'_, V> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "one of `{}`", self.words.join("`, `"))
    }

    fn visit_str<E: Error>(self, word: &str) -> Result<V::Value, E> {
        self.visitor.visit_enum(word.into_deserializer())
    }
}
