//! A small CRM, the reference adapter.
