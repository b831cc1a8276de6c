import chap.Coordinator
import java.io.File

fun main(arguments: Array<String>) {
    val options = """{"deterministic_ids": true, "deterministic_clock": true}"""
    Coordinator.openStore(":memory:", options).use { coordinator ->
        File(arguments[0]).forEachLine { println(coordinator.dispatch(it)) }
    }
}
