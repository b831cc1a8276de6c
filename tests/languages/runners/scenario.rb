require "chap"

options = '{"deterministic_ids": true, "deterministic_clock": true}'
coordinator = Chap::Coordinator.open_store(":memory:", options)
File.foreach(ARGV[0], encoding: "utf-8") { |line| puts coordinator.dispatch(line) }
