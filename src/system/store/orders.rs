//! What an owner has told a run, and the hold on one run.

use rusqlite::params;

use super::sql::{Db, Json};
use crate::model::fault::Result;
use crate::model::id::{Revision, RoutineName, RunId};
use crate::model::steering::{Held, Order, OrderId};

impl Db<'_> {
    pub fn add_order(self, run: RunId, order: &Order) -> Result<OrderId> {
        self.change("INSERT INTO orders (run, what) VALUES (?, ?)", params![run, Json(order)])?;
        Ok(OrderId(self.0.last_insert_rowid()))
    }

    /// Its own after `heard`, and those of its parent that are for it, oldest first.
    pub fn orders(self, run: RunId, heard: OrderId) -> Result<Vec<(OrderId, Order)>> {
        let sql = "SELECT id, what, run = ?1 FROM orders \
                   WHERE run IN (?1, (SELECT parent FROM runs WHERE id = ?1)) AND id > ?2 ORDER BY id";
        let all = self.all(sql, params![run, heard], |row| <(OrderId, Json<Order>, bool)>::try_from(row))?;
        Ok(all
            .into_iter()
            .filter(|(_, it, is_own)| *is_own || it.0.is_for_children())
            .map(|it| (it.0, it.1.0))
            .collect())
    }

    /// The words that it has been told after `heard`.
    pub fn words(self, run: RunId, heard: OrderId) -> Result<Vec<String>> {
        let text = |(_, order)| if let Order::Tell { text } = order { Some(text) } else { None };
        Ok(self.orders(run, heard)?.into_iter().filter_map(text).collect())
    }

    pub fn held(self, run: RunId) -> Result<Option<Held>> {
        Ok(self.value("SELECT held FROM runs WHERE id = ?", [run])?.map(|Json(held)| held))
    }

    pub fn set_held(self, run: RunId, held: Option<&Held>) -> Result<()> {
        self.change("UPDATE runs SET held = ? WHERE id = ?", params![held.map(Json), run]).map(drop)
    }

    /// Its owner has told it to go on, so it heeds no pause of its routine.
    pub fn let_go(self, run: RunId) -> Result<()> {
        self.change("UPDATE runs SET held = NULL, by_hand = 1 WHERE id = ?", [run]).map(drop)
    }

    /// It keeps its progress, which another revision would otherwise drop.
    pub fn set_revision(self, run: RunId, revision: Revision) -> Result<()> {
        self.change("UPDATE runs SET revision = ? WHERE id = ?", params![revision, run]).map(drop)
    }

    /// What was proved of it no longer holds, and its item is not done.
    pub fn forget_success(self, routine: &RoutineName, run: RunId) -> Result<()> {
        self.change("UPDATE runs SET proof = NULL, is_complete = 0 WHERE id = ?", [run])?;
        let sql = "DELETE FROM done_items WHERE routine = ? AND item = (SELECT item FROM runs WHERE id = ?)";
        self.change(sql, params![routine, run]).map(drop)
    }
}
