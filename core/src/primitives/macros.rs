/// Implements `Serialize`, `Deserialize` and `JsonSchema` as a string, through `Display` and
/// `FromStr`.
#[macro_export]
macro_rules! impl_string_serde {
    ($type:ident) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text: $crate::primitives::Text = serde::Deserialize::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }

        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": "string" })
            }
        }
    };
}

/// Declares an enum whose variants serialise as fixed strings.
#[macro_export]
macro_rules! string_enum {
    ($(#[$attribute:meta])* $visibility:vis enum $type:ident { $($value:ident = $name:literal),* $(,)? }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$attribute])*
        $visibility enum $type { $(#[serde(rename = $name)] $value),* }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$value),*];

            pub const fn name(self) -> &'static str {
                match self { $(Self::$value => $name),* }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let variant = Self::ALL.iter().copied().find(|value| value.name() == text);
                variant.ok_or_else(|| format!("must be one of {}", [$($name),*].join(", ")))
            }
        }
    };
}

pub(crate) use {impl_string_serde, string_enum};
