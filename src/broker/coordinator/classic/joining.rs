//! Who may join a classic group, and what a JoinGroup sets off.

use bytes::Bytes;
use tokio::sync::oneshot::{self, Receiver, Sender};

use super::{ClassicGroup, Member, State};
use crate::ErrorCode;
use crate::broker_side::coordinator::Moment;
use crate::time::from_millis;
use crate::wire::messages::membership::{JoinGroupRequest, JoinGroupResponse, Named};
use crate::wire::messages::payloads::StoredMember;

/// From this version on, a member must come back with the id that it is given, so that a lost reply leaves no ghost.
const FIRST_TO_ECHO_ID: i16 = 4;
const FIRST_TO_SKIP_ASSIGNMENT: i16 = 9;

/// Who sends a request that joins.
pub(crate) struct Joiner<'a> {
    pub(crate) client_id: &'a str,
    pub(crate) host: String,
    /// The id that it gets if it has none.
    pub(crate) fresh_id: String,
    pub(crate) version: i16,
}

impl Member {
    fn new(id: String, request: &JoinGroupRequest, joiner: Joiner<'_>, moment: &Moment<'_>) -> Self {
        let stored = StoredMember {
            member: id,
            instance: request.instance.clone(),
            client_id: joiner.client_id.to_owned(),
            host: joiner.host,
            session_timeout_ms: request.session_timeout_ms,
            rebalance_timeout_ms: if request.rebalance_timeout_ms < 0 {
                request.session_timeout_ms
            } else {
                request.rebalance_timeout_ms
            },
            ..Default::default()
        };
        // Copied, so that no member keeps a whole request's frame alive.
        let protocols = request.protocols.iter().map(|offered| Named {
            name: offered.name.clone(),
            bytes: Bytes::copy_from_slice(&offered.bytes),
        });
        let expires_at = moment.now + from_millis(request.session_timeout_ms);
        Self { stored, protocols: protocols.collect(), expires_at, joining: None, syncing: None }
    }
}

impl ClassicGroup {
    pub(crate) fn join(
        &mut self,
        request: &JoinGroupRequest,
        joiner: Joiner<'_>,
        moment: &mut Moment<'_>,
    ) -> Receiver<JoinGroupResponse> {
        let (reply, response) = oneshot::channel();
        let instance = request.instance.as_deref().filter(|_| request.member.is_empty());
        let replaced = instance.and_then(|instance| self.holder_of(instance)).cloned();
        match (self.admit(request, replaced.as_deref(), &joiner, moment), replaced) {
            (Ok(id), None) => {
                self.hold_join(Member::new(id, request, joiner, moment), request, reply, moment)
            }
            (Ok(id), Some(replaced)) => {
                let version = joiner.version;
                self.replace(&replaced, Member::new(id, request, joiner, moment), version, reply, moment)
            }
            (Err(error), _) => {
                let member = if error == ErrorCode::MEMBER_ID_REQUIRED {
                    joiner.fresh_id
                } else {
                    request.member.clone()
                };
                drop(reply.send(JoinGroupResponse { error, member, ..Default::default() }));
            }
        }
        response
    }

    /// The id under which it joins.
    fn admit(
        &mut self,
        request: &JoinGroupRequest,
        replaced: Option<&str>,
        joiner: &Joiner<'_>,
        moment: &Moment<'_>,
    ) -> Result<String, ErrorCode> {
        if !(moment.rules.min_session_ms..=moment.rules.max_session_ms)
            .contains(&request.session_timeout_ms.into())
        {
            return Err(ErrorCode::INVALID_SESSION_TIMEOUT);
        }
        let own_id = replaced.unwrap_or(&request.member);
        let others = self.members.iter().filter(|(id, _)| *id != own_id).map(|(_, member)| member);
        let is_shared =
            |protocol: &Named| others.clone().all(|member| member.offer(&protocol.name).is_some());
        let has_type = !request.protocol_type.is_empty()
            && (self.members.is_empty() || request.protocol_type == self.protocol_type);
        if !has_type || !request.protocols.iter().any(is_shared) {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        match &*request.member {
            "" if joiner.version >= FIRST_TO_ECHO_ID && request.instance.is_none() => {
                self.promised
                    .insert(joiner.fresh_id.clone(), moment.now + from_millis(request.session_timeout_ms));
                Err(ErrorCode::MEMBER_ID_REQUIRED)
            }
            "" => Ok(joiner.fresh_id.clone()),
            id if request.instance.is_none() && self.promised.remove(id).is_some() => Ok(id.to_owned()),
            id => self.check_member(id, request.instance.as_deref()).map(|()| id.to_owned()),
        }
    }

    fn hold_join(
        &mut self,
        member: Member,
        request: &JoinGroupRequest,
        reply: Sender<JoinGroupResponse>,
        moment: &mut Moment<'_>,
    ) {
        let id = member.stored.member.clone();
        // A member that has only missed its answer gets it again. The leader of a stable group wants a new assignment.
        let may_repeat = matches!(self.state, State::CompletingRebalance(_))
            || (self.state == State::Stable && id != self.leader);
        if let Some(known) =
            self.members.get_mut(&id).filter(|known| may_repeat && known.protocols == member.protocols)
        {
            known.heard_from(moment.now);
            return drop(reply.send(self.joined(&id)));
        }
        self.members.insert(id, Member { joining: Some(reply), ..member });
        self.protocol_type.clone_from(&request.protocol_type);
        self.rebalance(moment);
    }

    /// A static member has come back. It takes the place of its last life, and a stable group goes on as it is (KIP-345).
    fn replace(
        &mut self,
        old_id: &str,
        mut member: Member,
        version: i16,
        reply: Sender<JoinGroupResponse>,
        moment: &mut Moment<'_>,
    ) {
        let Some(mut old) = self.members.remove(old_id) else { return };
        old.finish_sync(Err(ErrorCode::FENCED_INSTANCE_ID), moment.now);
        if let Some(joining) = old.joining {
            let error = ErrorCode::FENCED_INSTANCE_ID;
            drop(joining.send(JoinGroupResponse { error, member: old_id.to_owned(), ..Default::default() }));
        }
        let id = member.stored.member.clone();
        member.stored.assignment = old.stored.assignment;
        member.stored.subscription = member.offer(&self.protocol).cloned().unwrap_or_default();
        self.members.insert(id.clone(), member);
        let leads = self.leader == old_id;
        if leads {
            self.leader.clone_from(&id);
        }
        if self.state == State::Stable && self.vote() == self.protocol && self.store(moment).is_ok() {
            let mut response = self.joined(&id);
            response.skip_assignment = leads;
            // It would assign, and nobody would hear of that, so it must take itself for a follower.
            if leads && version < FIRST_TO_SKIP_ASSIGNMENT {
                response.leader = old_id.to_owned();
                response.members.clear();
            }
            return drop(reply.send(response));
        }
        if let Some(member) = self.members.get_mut(&id) {
            member.joining = Some(reply);
        }
        self.rebalance(moment);
    }
}
