// One device's part in an exchange thunk.
#pragma once

#include <functional>

#include "program/program.h"
#include "runtime/collectives/rendezvous.h"

namespace jaxe::runtime {

struct Participant {
  int position = 0;
  Rendezvous& rendezvous;
  driver::Queue& queue;
  // A message, to nobody yet, of a slice's bytes.
  std::function<Message(const program::Slice&)> message_of;
};

void run_exchange(const program::ExchangeThunk& thunk, const Participant& self);

}  // namespace jaxe::runtime
