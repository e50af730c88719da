import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.message.*;

/** Sends the messages on stdin, one a line as Base64 body and properties, and prints where each went. */
public final class Producer {
    public static void main(String[] args) throws Exception {
        Settings settings = new Settings(args);
        List<Message> messages = new ArrayList<>();
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            String[] parts = line.split("\t", -1);
            Message message = new Message(settings.get("topic"), Base64.getDecoder().decode(parts[0]));
            MessageDecoder.string2messageProperties(Settings.decode(parts[1]))
                .forEach((name, value) -> MessageAccessor.putProperty(message, name, value));
            messages.add(message);
        });

        if (settings.has("compression")) System.setProperty("rocketmq.message.compressType", settings.get("compression"));
        TransactionMQProducer producer = new TransactionMQProducer("testbed", settings.credentials());
        settings.apply(producer);
        producer.setSendMsgTimeout(60_000);
        if (settings.has("compression")) producer.setCompressMsgBodyOverHowmuch(1);
        producer.setTransactionListener(new TransactionListener() {
            public LocalTransactionState executeLocalTransaction(Message message, Object unused) {
                return LocalTransactionState.COMMIT_MESSAGE;
            }

            public LocalTransactionState checkLocalTransaction(MessageExt message) {
                return LocalTransactionState.COMMIT_MESSAGE;
            }
        });
        producer.start();
        // On a starved machine, the first connection can miss the client's fixed time limits.
        List<MessageQueue> queues = null;
        for (int tries = 1; queues == null; tries++) {
            try {
                queues = producer.fetchPublishMessageQueues(settings.get("topic"));
            } catch (org.apache.rocketmq.client.exception.MQClientException error) {
                if (tries == 20) throw error;
                Thread.sleep(500);
            }
        }

        if (settings.has("batch")) {
            SendResult result = producer.send(messages);
            for (int i = 0; i < messages.size(); i++) report(messages.get(i), result, result.getQueueOffset() + i);
        } else if (settings.has("transactional")) {
            for (Message message : messages) report(message, producer.sendMessageInTransaction(message, null), -1);
            // A commit gets no reply. This round trip on the same socket shows that it was written.
            producer.maxOffset(queues.get(0));
        } else {
            for (Message message : messages) {
                SendResult result = producer.send(message);
                report(message, result, result.getQueueOffset());
            }
        }
        System.exit(0);
    }

    private static void report(Message message, SendResult result, long offset) {
        MessageQueue queue = result.getMessageQueue();
        System.out.println(String.join("\t", "sent", MessageClientIDSetter.getUniqID(message), queue.getBrokerName(), "" + queue.getQueueId(), "" + offset));
    }
}
