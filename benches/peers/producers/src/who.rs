//! The contenders, by name.

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Who {
    Kmeta,
    Rdkafka,
    Java,
    FranzGo,
    Krafka,
    Kacrab,
}

impl Who {
    pub const ALL: [Self; 6] =
        [Self::Kmeta, Self::Rdkafka, Self::Java, Self::FranzGo, Self::Krafka, Self::Kacrab];

    pub fn label(self) -> &'static str {
        ["kmeta", "rdkafka", "Java", "franz-go", "krafka", "kacrab"][self as usize]
    }

    pub fn named(name: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|who| who.label().eq_ignore_ascii_case(name));
        known.ok_or(format!("unknown contender {name:?}"))
    }
}
