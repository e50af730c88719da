import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.remoting.RPCHook;

/** A peer's name=value arguments. Values are in Base64, so that no locale can change them. */
final class Settings {
    private final String[] args;

    Settings(String[] args) {
        this.args = args;
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            if (thread.getName().equals("main")) Runtime.getRuntime().halt(1);
        });
    }

    static String decode(String base64) {
        return new String(Base64.getDecoder().decode(base64), StandardCharsets.UTF_8);
    }

    List<String> all(String name) {
        List<String> values = new ArrayList<>();
        for (String arg : args) {
            if (arg.startsWith(name + "=")) values.add(decode(arg.substring(name.length() + 1)));
        }
        return values;
    }

    boolean has(String name) {
        return !all(name).isEmpty();
    }

    String get(String name) {
        return all(name).get(0);
    }

    int number(String name) {
        return Integer.parseInt(get(name));
    }

    RPCHook credentials() {
        return has("access-key") ? new AclClientRPCHook(new SessionCredentials(get("access-key"), get("secret-key"))) : null;
    }

    void apply(ClientConfig client) {
        client.setNamesrvAddr(get(has("proxy") ? "proxy" : "name-server"));
        client.setClientIP("127.0.0.1");
        client.setMqClientApiTimeout(60_000); // The stock 3 s are too few on a starved machine.
        if (has("instance")) client.setInstanceName(get("instance"));
        if (has("namespace")) client.setNamespace(get("namespace"));
        if (has("commit-millis")) client.setPersistConsumerOffsetInterval(number("commit-millis"));
    }
}
