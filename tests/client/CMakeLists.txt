steelyard_test(client steelyard_cli)
