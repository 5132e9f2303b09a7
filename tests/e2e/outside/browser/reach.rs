//! The dashboard with real agents, behind a proxy, and after a restart.
