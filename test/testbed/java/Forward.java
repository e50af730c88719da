import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.*;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageExt;

/** Forwards a backlog to another cluster. It prints a line at the first message and once the last is sent. */
public final class Forward {
    public static void main(String[] args) throws Exception {
        Settings settings = new Settings(args);
        int total = settings.number("count");
        boolean batch = settings.has("batch");
        String target = settings.get("target-topic");
        DefaultMQProducer producer = new DefaultMQProducer("forward");
        producer.setNamesrvAddr(settings.get("target"));
        producer.setUnitName("target");
        producer.start();

        AtomicLong seen = new AtomicLong(), sent = new AtomicLong();
        MessageListenerConcurrently forward = (messages, context) -> {
            if (seen.getAndAdd(messages.size()) == 0) System.out.println("first");
            List<Message> copies = new ArrayList<>();
            for (MessageExt message : messages) copies.add(new Message(target, message.getTags(), message.getKeys(), message.getBody()));
            try {
                if (batch) {
                    check(producer.send(copies));
                } else {
                    for (Message copy : copies) check(producer.send(copy, (queues, m, key) -> queues.get(Math.floorMod(key.hashCode(), queues.size())), copy.getKeys()));
                }
            } catch (Exception error) {
                error.printStackTrace();
                return ConsumeConcurrentlyStatus.RECONSUME_LATER;
            }
            if (sent.addAndGet(messages.size()) >= total) {
                System.out.println("last");
                Runtime.getRuntime().halt(0);
            }
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        };
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(settings.get("group"));
        consumer.setNamesrvAddr(settings.get("name-server"));
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeMessageBatchMaxSize(32);
        consumer.registerMessageListener(forward);
        consumer.subscribe(settings.get("topic"), "*");
        consumer.start();
    }

    private static void check(SendResult result) {
        if (result.getSendStatus() != SendStatus.SEND_OK) throw new IllegalStateException(result.toString());
    }
}
