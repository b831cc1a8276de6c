// Prints sign-offs per second. `build_sign_off_script` in languages.py defines the input.

import chap.Coordinator

private val taskIdPattern = Regex(""""task_id":"([^"]+)"""")

fun main(arguments: Array<String>) {
    val (setup, signOff) = System.`in`.reader().readText().split("\n\n").map { it.lines() }
    val seconds = arguments[0].toDouble()
    val coordinator = Coordinator.openStore(":memory:", """{"enable_chain": true}""")
    fun sendCall(call: String) = coordinator.dispatch(call).also { check("\"result\":" in it) { it } }

    val callTemplates = signOff.drop(1).map { it.split("TASK_ID") }
    fun measureRate(duration: Double): Double {
        val start = System.nanoTime()
        var count = 0
        while (System.nanoTime() - start < duration * 1e9) {
            val taskId = taskIdPattern.find(sendCall(signOff[0]))!!.groupValues[1]
            for ((prefix, suffix) in callTemplates) sendCall(prefix + taskId + suffix)
            count++
        }
        return count * 1e9 / (System.nanoTime() - start)
    }

    setup.forEach(::sendCall)
    measureRate(seconds * 3) // The JIT compiler needs a long warm-up.
    println(measureRate(seconds))
}
