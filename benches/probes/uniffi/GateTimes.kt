// Times the gate for each artefact on standard input. See jobs/gates.py.

import chap.Coordinator
import chap.Gate
import kotlin.system.measureNanoTime

fun main(arguments: Array<String>) {
    val (dbPath, workspace, agent, reviewer) = arguments
    val coordinator = Coordinator.openStore(dbPath, null)
    val gate = Gate(coordinator, workspace, agent, listOf(reviewer))
    fun sendCall(method: String, params: String) {
        val allParams = """{"workspace":"$workspace","from":"$reviewer",$params}"""
        val response = coordinator.dispatch("""{"jsonrpc":"2.0","id":1,"method":"$method","params":$allParams}""")
        check(!response.startsWith("""{"error"""")) { response }
    }

    System.`in`.reader().forEachLine { artefact ->
        var taskId = ""
        val requestNanos = measureNanoTime { taskId = gate.request(artefact, "payment") }
        sendCall("decide.approve", """"task_id":"$taskId"""")
        val runNanos = measureNanoTime {
            gate.claim(taskId).ticket!!.use {
                it.artefact()
                it.succeeded("\"paid\"")
            }
        }
        val historyNanos = measureNanoTime { sendCall("audit.read", """"filter":{"task_id":"$taskId"}""") }
        println("${(requestNanos + runNanos) / 1e6} ${historyNanos / 1e6}")
    }
}
