//! UpdateMetadata, from a controller in another process.

use crate::Error;
use crate::broker_side::server::call::{Call, Reaction};
use crate::wire::messages::Api;

pub(in crate::broker_side::server) fn update_metadata(call: &Call<'_>) -> Result<Reaction, Error> {
    let flexible = Api::UpdateMetadata.is_flexible(call.version);
    let receipt = call.server.apply_update(&call.incoming.body(flexible)?, call.version)?;
    let mut writer = call.incoming.response_header(flexible);
    writer.bytes.extend(receipt.response());
    Ok(Reaction::Respond(writer.into_frame()))
}
