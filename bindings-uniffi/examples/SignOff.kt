// Pays an invoice once a person has approved it, then exports the log and verifies it.
// The argument is a SQLite file, or a server's URL with the agent's token in CHAP_TOKEN
// and the token of service:auditor in CHAP_AUDITOR_TOKEN.

import chap.ChapException
import chap.Coordinator
import chap.Gate
import chap.verifyFile
import com.google.gson.Gson
import com.google.gson.JsonParser
import java.io.File

private const val WORKSPACE = "wsp_payments"
private const val AGENT = "agent:payer"
private val gson = Gson()

private data class Payment(val amount: Int, val to: String)

private fun pay(payment: Payment): String =
    "paid ${payment.amount} to ${payment.to}".also { File("ledger.txt").appendText("$it\n") }

private fun runOnce(gate: Gate, taskId: String): String {
    val claim = gate.claim(taskId)
    val ticket = claim.ticket ?: return gson.fromJson(claim.earlierResult, String::class.java)
    return ticket.use {
        runCatching { pay(gson.fromJson(ticket.artefact(), Payment::class.java)) }
            .onSuccess { receipt -> ticket.succeeded(gson.toJson(receipt)) }
            .onFailure { error -> ticket.failed(error.toString()) }
            .getOrThrow()
    }
}

private fun exportLog(coordinator: Coordinator, sender: String, path: String) = File(path).bufferedWriter().use { file ->
    val params = mutableMapOf<String, Any>("workspace" to WORKSPACE, "from" to sender)
    val call = mapOf("jsonrpc" to "2.0", "id" to 1, "method" to "audit.export", "params" to params)
    while (true) {
        val response = JsonParser.parseString(coordinator.dispatch(gson.toJson(call))).asJsonObject
        val page = response.getAsJsonObject("result") ?: error(response["error"])
        file.write(page["lines"].asString)
        params["rest"] = page["rest"] ?: break
    }
}

fun main(arguments: Array<String>) {
    val location = arguments.getOrElse(0) { "chap.db" }
    val isRemote = Regex("^https?://") in location
    val coordinator =
        if (isRemote) Coordinator.connect(location, System.getenv("CHAP_TOKEN"))
        else Coordinator.openStore(location)
    val gate = Gate(coordinator, WORKSPACE, AGENT, listOf("human:ana@example.org"))

    val taskId = gate.request(gson.toJson(Payment(500, "Café 東京")), "transfer", key = "INV-7")
    println("waiting for $taskId")
    val status = gate.waitFor(taskId, timeout = 3600.0)
    println("${status.outcome} by ${status.decidedBy.joinToString()}, edited: ${status.edited}")

    try {
        println(runOnce(gate, taskId))
    } catch (error: ChapException.NotApproved) {
        println("nothing ran: ${error.reason ?: error.outcome}")
    }

    if (isRemote) { // A server lets an agent read only its own tasks.
        val auditor = Coordinator.connect(location, System.getenv("CHAP_AUDITOR_TOKEN"))
        exportLog(auditor, "service:auditor", "log.jsonl")
    } else {
        exportLog(coordinator, AGENT, "log.jsonl")
    }
    println(verifyFile("log.jsonl"))
    coordinator.closeStore()
}
