import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.*;

/** One member in each of many groups. Every ten groups share a client, as a service's listeners do. */
public final class Crowd {
    public static void main(String[] args) throws Exception {
        Settings settings = new Settings(args);
        for (int i = 0; i < settings.number("count"); i++) {
            DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(settings.get("group") + i);
            settings.apply(consumer);
            consumer.setInstanceName(settings.get("instance") + "-" + i / 10);
            consumer.subscribe(settings.get("topic"), "*");
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> ConsumeConcurrentlyStatus.CONSUME_SUCCESS);
            consumer.start();
        }
        System.out.println("ready");
    }
}
