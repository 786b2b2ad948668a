//! How a listener of the embedded cluster learns who its clients are: TLS, SASL, both or neither.

mod login;
mod scram;
#[cfg(feature = "tls")]
pub(crate) mod tls;
mod users;

pub(super) use login::Login;
pub(crate) use users::Users;

#[derive(Default)]
pub(crate) struct Security {
    /// With these, each connection must log in.
    pub(crate) users: Option<Users>,
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<tls::Tls>,
}

impl Security {
    /// As `security.protocol` names it.
    pub(crate) fn protocol(&self) -> &'static str {
        #[cfg(feature = "tls")]
        if self.tls.is_some() {
            return if self.users.is_some() { "SASL_SSL" } else { "SSL" };
        }
        if self.users.is_some() { "SASL_PLAINTEXT" } else { "PLAINTEXT" }
    }
}
