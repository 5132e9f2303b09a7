//! What a pass spends: the proxy that bounds each call before it goes out, the usage in each wire format, prices, and
//! the till through which both meters reach the ledger.

mod account;
pub mod anthropic;
mod attachment;
mod bound;
pub mod errors;
mod exchange;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod listener;
mod outline;
pub mod prices;
mod proxy;
mod quota;
mod reader;
pub mod reply;
mod request;
mod wire;

pub use self::account::Account;
pub use self::proxy::{Proxy, Upstream};
pub use self::quota::QuotaWatch;
pub use self::wire::Api;
