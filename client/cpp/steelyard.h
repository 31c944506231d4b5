// All of the installed client. client.h has the contract.
#pragma once

#include "client/cpp/client.h"
#include "client/cpp/model.h"
#include "client/cpp/record.h"
